#include "viewer/ui/process_list.h"

#include <pwd.h>

#include <QDir>
#include <algorithm>
#include <array>
#include <map>

#include "formats/secrets.h"
#include "formats/text.h"
#include "recorder/system/process_folder.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr size_t kLongestListedCommand = 400;

std::optional<uint64_t> firstNumberOf(const std::string& status, const char* field) {
    const std::string text = recorder::statusField(status, field);
    return parseCount(text.substr(0, text.find_first_of(" \t")));
}

QString userCalled(uint64_t id) {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> room{};
    getpwuid_r(static_cast<uid_t>(id), &entry, room.data(), room.size(), &found);
    return found != nullptr ? label(found->pw_name) : QString::number(id);
}

}  // namespace

std::vector<RunningProcess> listRunningProcesses() {
    std::vector<RunningProcess> processes;
    std::map<uint64_t, QString> users;
    for (const QString& folder : QDir("/proc").entryList(QDir::Dirs)) {
        const int64_t pid = folder.toLongLong();
        if (pid <= 0 || pid == getpid()) continue;
        const auto text = [&](const char* file) {
            return recorder::Descriptor::reading("/proc/" + std::to_string(pid) + "/" + file).contents();
        };
        const std::string status = "\n" + text("status");
        const std::optional<uint64_t> anonymous = firstNumberOf(status, "RssAnon");
        if (!anonymous) continue;
        const uint64_t user = firstNumberOf(status, "Uid").value_or(0);
        if (!users.contains(user)) users[user] = userCalled(user);
        const QString name = label(recorder::statusField(status, "Name"));
        const std::string line = joined(withoutSecrets(split(text("cmdline"), '\0')), " ");
        const QString command = label(printable(line, kLongestListedCommand)).trimmed();
        processes.push_back({pid, name, command.isEmpty() ? name : command, users[user],
                             Bytes{*anonymous << 10},
                             Bytes{firstNumberOf(status, "VmRSS").value_or(0) << 10}});
    }
    std::ranges::stable_sort(processes, std::greater(), &RunningProcess::anonymous);
    return processes;
}

Sheet runningSheet(const std::vector<RunningProcess>& processes, const QString& filter) {
    Sheet sheet{.headings = {"Command", "Anonymous", "Resident", "PID", "User"}};
    const QStringList words = filter.split(' ', Qt::SkipEmptyParts);
    for (const RunningProcess& process : processes) {
        const QString number = QString::number(process.pid);
        const QString text = process.command + ' ' + process.name + ' ' + process.user;
        if (!std::ranges::all_of(words, [&](const QString& word) {
                return word == number || text.contains(word, Qt::CaseInsensitive);
            }))
            continue;
        sheet.rows.push_back({{{process.command},
                               Entry::bytes(process.anonymous),
                               Entry::bytes(process.resident),
                               {number, static_cast<double>(process.pid)},
                               {process.user}},
                              static_cast<qulonglong>(process.pid)});
    }
    sheet.whyEmpty =
        processes.empty() ? "No other process can be seen from here." : "No process matches the filter.";
    return sheet;
}

}  // namespace heapscape::viewer
