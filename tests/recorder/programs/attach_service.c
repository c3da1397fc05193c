/* Has a heap before it is attached to, and then does all that a recording must follow. Its second argument is
 * a plugin, or "contained" to move into namespaces of its own with an empty root, or the number of a system
 * call that is to be forbidden on pain of death. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "attach_steps.h"
#include "plugins.h"

void* early[1000];
void* large[20];
void* of_thread[100];
void* late[77];

static void* hold_some(void* unused) {
    for (int i = 0; i < 100; ++i) of_thread[i] = malloc(2008);
    return NULL;
}

/* glibc empties the thread's cache through free when it ends. */
static void* in_new_thread(void* unused) {
    for (int i = 0; i < 5; ++i) touch(523);
    return malloc(5231);
}

static void forbid(int call) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

/* The root becomes the folder of `go`. Returns the name of that file there. */
static const char* contain(char* go) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID) != 0) exit(77);
    const pid_t child = fork();
    if (child != 0) _exit(status_of(child));
    char* name = strrchr(go, '/');
    CHECK(chroot(strndup(go, name - go)) == 0);
    return name;
}

int main(int count, char** words) {
    const char* extra = count > 2 ? words[2] : "";
    const char* go = strcmp(extra, "contained") == 0 ? contain(words[1]) : words[1];
    if (atoi(extra) != 0) forbid(atoi(extra));
    for (int i = 0; i < 1000; ++i) early[i] = malloc(1272);
    for (int i = 0; i < 20; ++i) large[i] = malloc(i % 2 == 0 ? 40000 : 400000);
    pthread_join(start(hold_some, NULL), NULL);
    await_step(go, 1);

    for (int i = 0; i < 400; ++i) free(early[i]);
    for (int i = 0; i < 20; ++i) free(large[i]);
    for (int i = 0; i < 100; ++i) of_thread[i] = realloc(of_thread[i], 3001);
    for (int i = 0; i < 77; ++i) late[i] = malloc(4321);
    for (int i = 0; i < 50; ++i) touch(16380);
    for (int i = 0; i < 40; ++i) pthread_join(start(in_new_thread, NULL), NULL);
    CHECK(mmap(NULL, 77 << 12, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    if (extra[0] == '/') entry_of(dlopen(extra, RTLD_NOW))(6007);
    const pid_t child = fork();
    if (child == 0) {
        free(early[999]);
        malloc(7001);
        await_step(go, 2);
        _exit(0);
    }
    CHECK(status_of(child) == 0);
    await_step(go, 3);
}
