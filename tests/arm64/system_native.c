// For tests only: the functions of libSystem.Native that the test programs reach, so that an arm64 cilica can run the IL
// of another processor's .NET. A call of any other fails with EntryPointNotFoundException.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define API(name) SystemNative_##name
#define RETRIED(call) TEMP_FAILURE_RETRY(call)
#define COUNT(array) (int)(sizeof(array) / sizeof(*(array)))

// Errors. The library numbers them from 0x10001, in the order of their names, with gaps for those that POSIX dropped.

static const int ERRORS[] = {
    E2BIG, EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EAGAIN, EALREADY, EBADF, EBADMSG, EBUSY, ECANCELED, ECHILD,
    ECONNABORTED, ECONNREFUSED, ECONNRESET, EDEADLK, EDESTADDRREQ, EDOM, EDQUOT, EEXIST, EFAULT, EFBIG, EHOSTUNREACH,
    EIDRM, EILSEQ, EINPROGRESS, EINTR, EINVAL, EIO, EISCONN, EISDIR, ELOOP, EMFILE, EMLINK, EMSGSIZE, EMULTIHOP,
    ENAMETOOLONG, ENETDOWN, ENETRESET, ENETUNREACH, ENFILE, ENOBUFS, -1, ENODEV, ENOENT, ENOEXEC, ENOLCK, ENOLINK, ENOMEM,
    ENOMSG, ENOPROTOOPT, ENOSPC, -1, -1, ENOSYS, ENOTCONN, ENOTDIR, ENOTEMPTY, ENOTRECOVERABLE, ENOTSOCK, ENOTSUP, ENOTTY,
    ENXIO, EOVERFLOW, EOWNERDEAD, EPERM, EPIPE, EPROTO, EPROTONOSUPPORT, EPROTOTYPE, ERANGE, EROFS, ESPIPE, ESRCH, ESTALE,
    -1, ETIMEDOUT, ETXTBSY, EXDEV,
};
enum { FIRST_ERROR = 0x10001, OTHER_ERROR = 0x1FFFF };

int32_t API(ConvertErrorPlatformToPal)(int32_t number) {
    for (int index = 0; index < COUNT(ERRORS); index++) {
        if (ERRORS[index] == number) return FIRST_ERROR + index;
    }
    return number == 0 ? 0 : OTHER_ERROR;
}

int32_t API(ConvertErrorPalToPlatform)(int32_t error) {
    return error == 0 ? 0 : (uint32_t)(error - FIRST_ERROR) < COUNT(ERRORS) ? ERRORS[error - FIRST_ERROR] : -1;
}

int32_t API(GetErrNo)(void) { return errno; }
void API(SetErrNo)(int32_t number) { errno = number; }
const char *API(StrErrorR)(int32_t number, char *buffer, int32_t size) { return strerror_r(number, buffer, size); }

// Memory.

void *API(Malloc)(size_t size) { return malloc(size); }
void *API(Calloc)(size_t count, size_t size) { return calloc(count, size); }
void *API(Realloc)(void *block, size_t size) { return realloc(block, size); }
void API(Free)(void *block) { free(block); }
void *API(AlignedAlloc)(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }
void API(AlignedFree)(void *block) { free(block); }

// Time, chance and the machine.

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t API(GetTimestamp)(void) { return nanoseconds(CLOCK_MONOTONIC); }
int64_t API(GetLowResolutionTimestamp)(void) { return nanoseconds(CLOCK_MONOTONIC_COARSE) / 1000000; }
int64_t API(GetSystemTimeAsTicks)(void) { return nanoseconds(CLOCK_REALTIME) / 100; }

// The percentage of one processor since the call that filled in `last`.
double API(GetCpuUtilization)(int64_t last[3]) {
    int64_t now = nanoseconds(CLOCK_MONOTONIC), used = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    double share = now > last[0] ? 100.0 * (used - last[1] - last[2]) / (now - last[0]) : 0;
    last[0] = now, last[1] = 0, last[2] = used;
    return share;
}

int32_t API(GetCryptographicallySecureRandomBytes)(uint8_t *buffer, int32_t length) {
    for (ssize_t done = 0, part; done < length; done += part) {
        if ((part = RETRIED(getrandom(buffer + done, length - done, 0))) < 0) return -1;
    }
    return 0;
}

void API(GetNonCryptographicallySecureRandomBytes)(uint8_t *buffer, int32_t length) {
    if (API(GetCryptographicallySecureRandomBytes)(buffer, length) != 0) abort();
}

int32_t API(SchedGetCpu)(void) { return sched_getcpu(); }
int32_t API(GetPid)(void) { return getpid(); }
uint32_t API(GetEUid)(void) { return geteuid(); }
uint32_t API(GetEGid)(void) { return getegid(); }
uint32_t API(TryGetUInt32OSThreadId)(void) { return gettid(); }
int64_t API(SysConf)(int32_t name) { return sysconf(name == 1 ? _SC_CLK_TCK : _SC_PAGESIZE); }
void *API(GetDefaultSearchOrderPseudoHandle)(void) { return dlopen(NULL, RTLD_LAZY); }

int32_t API(GetOSArchitecture)(void) {
    enum { ARM64 = 3 };
    return ARM64;
}

char *API(GetUnixRelease)(void) {
    struct utsname name;
    return uname(&name) == 0 ? strdup(name.release) : NULL;
}

// The script that starts the emulator, so that a program can start itself again.
char *API(GetProcessPath)(void) { return realpath(getenv("ARM64_LAUNCHER") ?: "/proc/self/exe", NULL); }

int32_t API(SNPrintF_1I)(char *to, int32_t size, const char *format, int32_t it) { return snprintf(to, size, format, it); }
int32_t API(SNPrintF_1S)(char *to, int32_t size, const char *format, char *it) { return snprintf(to, size, format, it); }

// Monitors.

typedef struct { pthread_mutex_t lock; pthread_cond_t signal; } Monitor;

Monitor *API(LowLevelMonitor_Create)(void) { return calloc(1, sizeof(Monitor)); }
void API(LowLevelMonitor_Destroy)(Monitor *it) { free(it); }
void API(LowLevelMonitor_Acquire)(Monitor *it) { pthread_mutex_lock(&it->lock); }
void API(LowLevelMonitor_Release)(Monitor *it) { pthread_mutex_unlock(&it->lock); }
void API(LowLevelMonitor_Wait)(Monitor *it) { pthread_cond_wait(&it->signal, &it->lock); }

void API(LowLevelMonitor_Signal_Release)(Monitor *it) {
    pthread_cond_signal(&it->signal);
    pthread_mutex_unlock(&it->lock);
}

// Files.

intptr_t API(Open)(const char *path, int32_t flags, int32_t mode) {
    static const int FROM_BIT_4[] = {O_CLOEXEC, O_CREAT, O_EXCL, O_TRUNC, O_SYNC, O_NOFOLLOW};
    int own = flags & O_ACCMODE;
    for (int bit = 0; bit < COUNT(FROM_BIT_4); bit++) own |= flags & 16 << bit ? FROM_BIT_4[bit] : 0;
    return RETRIED(open(path, own, mode));
}

int32_t API(Pipe)(int32_t ends[2], int32_t flags) { return pipe2(ends, flags ? O_CLOEXEC : 0); }
intptr_t API(Dup)(intptr_t file) { return fcntl(file, F_DUPFD_CLOEXEC, 0); }
int32_t API(Close)(intptr_t file) { return close(file); }
int32_t API(Read)(intptr_t file, void *to, int32_t size) { return RETRIED(read(file, to, size)); }
int32_t API(Write)(intptr_t file, const void *from, int32_t size) { return RETRIED(write(file, from, size)); }
int32_t API(PRead)(intptr_t file, void *to, int32_t size, int64_t at) { return RETRIED(pread(file, to, size, at)); }
int32_t API(PWrite)(intptr_t file, void *from, int32_t size, int64_t at) { return RETRIED(pwrite(file, from, size, at)); }
int64_t API(LSeek)(intptr_t file, int64_t offset, int32_t whence) { return lseek(file, offset, whence); }
int32_t API(FLock)(intptr_t file, int32_t operation) { return RETRIED(flock(file, operation)); }
int32_t API(FTruncate)(intptr_t file, int64_t length) { return RETRIED(ftruncate(file, length)); }
int32_t API(PosixFAdvise)(intptr_t file, int64_t at, int64_t size, int32_t how) { return posix_fadvise(file, at, size, how); }
int32_t API(Unlink)(const char *path) { return unlink(path); }
int32_t API(MkDir)(const char *path, int32_t mode) { return mkdir(path, mode); }
int32_t API(Access)(const char *path, int32_t mode) { return access(path, mode); }
int32_t API(ReadLink)(const char *path, char *to, int32_t size) { return readlink(path, to, size); }
char *API(GetCwd)(char *to, int32_t size) { return getcwd(to, size); }
int32_t API(CanGetHiddenFlag)(void) { return false; }
int32_t API(LChflagsCanSetHiddenFlag)(void) { return false; }

int32_t API(FcntlGetIsNonBlocking)(intptr_t file, int32_t *answer) {
    int flags = fcntl(file, F_GETFL);
    *answer = flags >= 0 && flags & O_NONBLOCK;
    return flags < 0 ? -1 : 0;
}

uint32_t API(GetFileSystemType)(intptr_t file) {
    struct statfs system;
    return fstatfs(file, &system) == 0 ? system.f_type : 0;
}

typedef struct {
    int32_t flags, mode;
    uint32_t user, group;
    int64_t size;
    struct timespec accessed, modified, changed, born;
    int64_t device, represented_device, inode;
    uint32_t user_flags;
} Status;

static int32_t describe(int file, const char *path, int flags, Status *status) {
    struct stat it;
    if (fstatat(file, path, &it, flags) != 0) return -1;
    *status = (Status){0, it.st_mode, it.st_uid, it.st_gid, it.st_size, it.st_atim, it.st_mtim, it.st_ctim, {0, 0},
                       it.st_dev, it.st_rdev, it.st_ino, 0};
    return 0;
}

int32_t API(FStat)(intptr_t file, Status *status) { return describe(file, "", AT_EMPTY_PATH, status); }
int32_t API(Stat)(const char *path, Status *status) { return describe(AT_FDCWD, path, 0, status); }
int32_t API(LStat)(const char *path, Status *status) { return describe(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, status); }

// The library reads a child's pipes as sockets, and starts its event loop for them though it never registers them.

int32_t API(CreateSocketEventPort)(intptr_t *port) {
    return (*port = epoll_create1(EPOLL_CLOEXEC)) < 0 ? API(ConvertErrorPlatformToPal)(errno) : 0;
}

int32_t API(CreateSocketEventBuffer)(int32_t count, void **buffer) {
    return (*buffer = calloc(count, 16)) ? 0 : API(ConvertErrorPlatformToPal)(ENOMEM);
}

int32_t API(WaitForSocketEvents)(intptr_t port, void *buffer, int32_t *count) {
    struct epoll_event event;
    RETRIED(epoll_wait(port, &event, 1, -1));
    return API(ConvertErrorPlatformToPal)(ENOSYS);
}

// The terminal's settings are never changed, so there is nothing to set up or put back.

int32_t API(IsATty)(intptr_t file) { return isatty(file); }
void API(InitializeConsoleBeforeRead)(uint8_t least, uint8_t timeout) {}
void API(UninitializeTerminal)(void) {}
void API(ConfigureTerminalForChildProcess)(int32_t uses_terminal) {}
void API(SetDelayedSigChildConsoleConfigurationHandler)(void (*handler)(void)) {}
void API(SetTerminalInvalidationHandler)(void (*handler)(void)) {}

// Signals go through a pipe to a thread that calls the library.

// The library names these by negative numbers, from -1.
static const int NAMED_SIGNALS[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD, SIGCONT, SIGWINCH, SIGTTIN, SIGTTOU, SIGTSTP};
static int signal_pipe[2];
static int32_t (*on_signal)(int32_t, int32_t), (*on_child)(int32_t, int32_t);
static _Atomic bool is_wanted[NSIG];

static void pass_to_thread(int number) {
    int saved = errno;
    if (RETRIED(write(signal_pipe[1], &number, sizeof number)) < 0) abort();
    errno = saved;
}

static int32_t catch_signal(int number) {
    return sigaction(number, &(struct sigaction){.sa_handler = pass_to_thread, .sa_flags = SA_RESTART}, NULL) == 0;
}

void API(HandleNonCanceledPosixSignal)(int32_t number) {
    if (number == SIGCHLD || number == SIGCONT || number == SIGWINCH) return;
    signal(number, SIG_DFL);
    kill(getpid(), number);
}

static void *deliver_signals(void *unused) {
    for (int number; RETRIED(read(signal_pipe[0], &number, sizeof number)) > 0;) {
        int name = number;
        for (int index = 0; index < COUNT(NAMED_SIGNALS); index++) name = NAMED_SIGNALS[index] == number ? -1 - index : name;
        if (number == SIGCHLD && on_child) on_child(false, false);
        if (!is_wanted[number] || !on_signal(number, name)) API(HandleNonCanceledPosixSignal)(number);
    }
    return NULL;
}

static void start_delivering(void) {
    pthread_t thread;
    if (pipe2(signal_pipe, O_CLOEXEC) != 0 || pthread_create(&thread, NULL, deliver_signals, NULL) != 0) abort();
}

int32_t API(InitializeTerminalAndSignalHandling)(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, start_delivering) == 0;
}

int32_t API(GetPlatformSignalNumber)(int32_t name) {
    return name < 0 ? (-name <= COUNT(NAMED_SIGNALS) ? NAMED_SIGNALS[-1 - name] : 0) : name < NSIG ? name : 0;
}

void API(SetPosixSignalHandler)(int32_t (*handler)(int32_t, int32_t)) { on_signal = handler; }
int32_t API(EnablePosixSignalHandling)(int32_t number) { return is_wanted[number] = catch_signal(number); }
void API(DisablePosixSignalHandling)(int32_t number) { is_wanted[number] = false; }

void API(RegisterForSigChld)(int32_t (*handler)(int32_t, int32_t)) {
    on_child = handler;
    catch_signal(SIGCHLD);
}

// Processes.

int32_t API(Kill)(int32_t process, int32_t number) { return kill(process, number); }

int32_t API(ForkAndExecProcess)(const char *program, char **arguments, char **variables, const char *folder,
                                int32_t pipes_in, int32_t pipes_out, int32_t pipes_errors, int32_t changes_user,
                                uint32_t user, uint32_t group, uint32_t *groups, int32_t group_count, int32_t *process,
                                int32_t *in, int32_t *out, int32_t *errors) {
    int32_t is_piped[] = {pipes_in, pipes_out, pipes_errors}, *own_ends[] = {in, out, errors}, ends[3][2];
    if (changes_user) return errno = ENOTSUP, -1;
    for (int stream = 0; stream < 3; stream++) {
        if (is_piped[stream] && pipe2(ends[stream], O_CLOEXEC) != 0) return -1;
    }
    if ((*process = fork()) == 0) {
        for (int stream = 0; stream < 3; stream++) {
            if (is_piped[stream]) dup2(ends[stream][stream != 0], stream);
        }
        if (!folder || chdir(folder) == 0) execve(program, arguments, variables);
        _exit(127);
    }
    for (int stream = 0; stream < 3; stream++) {
        *own_ends[stream] = is_piped[stream] ? ends[stream][stream == 0] : -1;
        if (is_piped[stream]) close(ends[stream][stream != 0]);
    }
    return *process < 0 ? -1 : 0;
}

int32_t API(WaitIdAnyExitedNoHangNoWait)(void) {
    siginfo_t child = {0};
    return RETRIED(waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT)) == 0 ? child.si_pid : errno == ECHILD ? 0 : -1;
}

int32_t API(WaitPidExitedNoHang)(int32_t process, int32_t *code) {
    int status, ended = RETRIED(waitpid(process, &status, WNOHANG));
    if (ended > 0) *code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return ended;
}
