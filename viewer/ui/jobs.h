// Work off the UI thread, where the newest request wins: starting a job cancels the lane's earlier one,
// and nothing that a cancelled job found is ever shown.
#pragma once

#include <QObject>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "analysis/base/progress.h"

namespace heapscape::viewer {

class Lane;

// All the lanes of a window, for its progress bar and its Cancel button. For the UI thread.
class Activity {
public:
    struct Report {
        std::string task;
        double fraction = 0;
    };

    bool busy() const;
    Report report() const;  // of the job that has furthest to go
    void cancelAll();

    std::function<void(const std::string&)> onFailure;
    std::function<void()> onCancel;  // after cancelAll()

private:
    friend class Lane;
    std::vector<Lane*> lanes_;
};

class Job {
public:
    Job(Lane& lane, std::function<void(Job&)> work);

    const analysis::Progress& progress() const { return progress_; }
    // Runs `show` on the UI thread, unless the job is cancelled first. A job may deliver several times.
    void deliver(std::function<void()> show);
    // Waits for `turn`, which lets one job at a time hold a copy of the live blocks.
    std::unique_lock<std::timed_mutex> await(std::timed_mutex& turn) const;

private:
    friend class Lane;
    friend class Activity;
    Lane& lane_;
    std::function<void(Job&)> work_;
    analysis::Progress progress_;
    Activity::Report report_;  // guarded by the lane's mutex
};

class Lane {
public:
    explicit Lane(Activity& activity);
    ~Lane();

    void start(std::function<void(Job&)> work);
    void cancel();
    bool busy() const { return newest_ != nullptr; }

private:
    friend class Job;
    friend class Activity;
    void serve();

    Activity& activity_;
    QObject receiver_;
    std::shared_ptr<Job> newest_;   // until its last delivery; for the UI thread
    std::shared_ptr<Job> running_;  // for the lane's thread
    mutable std::mutex mutex_;      // guards what follows
    std::condition_variable wake_;
    std::shared_ptr<Job> waiting_;
    bool closing_ = false;
    std::thread thread_;
};

}  // namespace heapscape::viewer
