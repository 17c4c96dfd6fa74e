// A preloaded library that imitates other systems, and interrupts a process in the middle of a file.
//   MOCK_NO_PROC       /proc is missing, so that no unnamed file could be linked
//   MOCK_IGNORE_CASE   a file is found under its name in any case
//   MOCK_SIGNAL        the signal to send after the first write to a file in the folder MOCK_FOLDER
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static int statx_in_any_case(const char *path, int flags, unsigned mask, struct statx *out) {
    DIR *folder = opendir(dirname(strdupa(path)));
    const char *wanted = basename(strdupa(path));
    int status = -1;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strcasecmp(entry->d_name, wanted) == 0) status = REAL(statx)(dirfd(folder), entry->d_name, flags, mask, out);
    }
    if (folder) closedir(folder);
    errno = ENOENT;
    return status;
}

int statx(int base, const char *path, int flags, unsigned mask, struct statx *out) {
    int status = REAL(statx)(base, path, flags, mask, out);
    if (status == 0 && getenv("MOCK_NO_PROC") && starts_with(path, "/proc/")) {
        errno = ENOENT;
        return -1;
    }
    if (status != 0 && errno == ENOENT && getenv("MOCK_IGNORE_CASE")) return statx_in_any_case(path, flags, mask, out);
    return status;
}

ssize_t write(int file, const void *bytes, size_t count) {
    ssize_t written = REAL(write)(file, bytes, count);
    if (!getenv("MOCK_SIGNAL")) return written;
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0 || !starts_with(path, getenv("MOCK_FOLDER"))) return written;

    int number = atoi(getenv("MOCK_SIGNAL"));
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    kill(getpid(), number);
    // The write must not end before the process does. One that outlives this wait fails its test.
    for (int seconds = 0; action.sa_handler != SIG_IGN && seconds < 60; seconds++) sleep(1);
    return written;
}
