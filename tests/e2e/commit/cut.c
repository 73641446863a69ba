// Preloaded into `jetmill run`, this kills it at the CUT_AT-th change that it makes to the disk, counted from
// the start of its first commit. CUT_WHEN is "Before", "After" or "Midway". Only a write can be cut midway.
// With CUT_FROM_START, changes count from the start of the process, which may be any command.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_int is_counting, changes;
static int cut_at;
static char when;

__attribute__((constructor)) static void start(void) {
    cut_at = atoi(getenv("CUT_AT"));
    when = getenv("CUT_WHEN")[0];
    is_counting = getenv("CUT_FROM_START") != NULL;
    // Task processes are left alone.
    unsetenv("LD_PRELOAD");
}

static int is_cut(int is_change) { return is_change && is_counting && changes++ == cut_at; }

#define CUTTING(cut, function, ...)                                          \
    int is_last = cut;                                                       \
    if (is_last && when == 'B') raise(SIGKILL);                              \
    long result = ((typeof(&function))dlsym(RTLD_NEXT, #function))(__VA_ARGS__); \
    if (is_last) raise(SIGKILL);                                             \
    return result

#define CHANGE(function, ...) CUTTING(is_cut(when != 'M'), function, __VA_ARGS__)

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    if (flags & O_CREAT && strstr(path, "_jetmill/publishing")) is_counting = 1;
    CUTTING(is_cut(flags & O_CREAT && when != 'M'), open64, path, flags, mode);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    struct stat file;
    int cut = is_cut(descriptor > STDERR_FILENO && !fstat(descriptor, &file) && S_ISREG(file.st_mode));
    CUTTING(cut, write, descriptor, bytes, cut && when == 'M' ? length / 2 : length);
}

int rename(const char *from, const char *to) { CHANGE(rename, from, to); }
int linkat(int at, const char *from, int to_at, const char *to, int flags) { CHANGE(linkat, at, from, to_at, to, flags); }
int unlink(const char *path) { CHANGE(unlink, path); }
int unlinkat(int at, const char *path, int flags) { CHANGE(unlinkat, at, path, flags); }
int rmdir(const char *path) { CHANGE(rmdir, path); }
