#include "allocator/common/lifecycle.h"

#include <pthread.h>
#include <sys/stat.h>

#include <cstring>

#include "allocator/common/arenas.h"
#include "allocator/common/file_backing.h"
#include "allocator/common/heap.h"
#include "allocator/common/pages.h"
#include "allocator/common/thread.h"
#include "allocator/common/utrace.h"

// glibc's recursive lock on its list of streams: exported, but in no header.
void lockStreamList() __asm__("_IO_list_lock");
void unlockStreamList() __asm__("_IO_list_unlock");
void resetStreamListLock() __asm__("_IO_list_resetlock");
// From glibc 2.32.
[[gnu::weak, gnu::visibility("default")]] extern char neverHadThreads __asm__("__libc_single_threaded");

namespace heapscape::allocator {
namespace {

pthread_once_t once = PTHREAD_ONCE_INIT;
constinit Shared<bool> started;

void forEachLock(MutexVisitor visit) {
    visit(utrace::orderLock);
    forEachThreadLock(visit);
    forEachArenaLock(visit);
    visit(fileMappingsLock);
}

bool mayHaveThreads() {
    if (&neverHadThreads != nullptr) return neverHadThreads == 0;
    // A folder has two links, and one for each folder in it.
    const KeepErrno keep;
    struct stat tasks {};
    return stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != 3;
}

// In the child, glibc resets stream locks and other threads' data before any handler runs, and so while
// the file mappings are still the parent's.
void warnOfForkWithFiles() {
    static constinit Shared<bool> warned;
    if (options.fileDirectory[0] == '\0' || !mayHaveThreads() || warned.exchange(true)) return;
    complain(
        "file_dir: fork in a program with threads can corrupt the parent; use posix_spawn, or drop file_dir");
}

void beforeFork() {
    warnOfForkWithFiles();
    // fork takes this lock after its handlers, but its holder may be waiting for a stream whose own holder
    // is allocating. So it must come before ours.
    lockStreamList();
    forEachLock([](Mutex& mutex) { mutex.lock(); });
    holdsEveryLock = true;
    copyFileMappings();
}

void unlockAll() {
    holdsEveryLock = false;
    forEachLock([](Mutex& mutex) { mutex.unlock(); });
    locksHeld = 0;
}

void afterForkInParent() {
    dropFileMappingCopies();
    unlockAll();
    unlockStreamList();
}

void afterForkInChild() {
    adoptFileMappingCopies();
    forgetOtherThreads();
    unlockAll();
    resetStreamListLock();
}

void checkDirectoryOption() {
    const int error = options.fileDirectory[0] == '\0' ? 0 : checkFileDirectory(options.fileDirectory);
    if (error == 0) return;
    complain("file_dir: cannot make files in %s (%s); using ordinary memory", options.fileDirectory,
             strerrordesc_np(error));
    options.fileDirectory[0] = '\0';
}

void start() {
    const KeepErrno keep;
    readOptions();
    checkDirectoryOption();
    utrace::start();
    startPages();
    heap::start();
    startThreads();
    started.store(true);
    // As early as can be, because the handlers registered first are the last to run before a fork.
    pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);
}

__attribute__((constructor)) void onLoad() {
    ensureStarted();
}

}  // namespace

void ensureStarted() {
    if (!started.load()) pthread_once(&once, start);
}

}  // namespace heapscape::allocator
