/* Preloaded into a broker, it stands between the program and the files of its data folder. It traces
 * each write and sync, and fails as it is ordered to. disk.rs gives the orders and reads the trace. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WRITE, TRUNCATE, SYNC, FAILED_SYNC, UNLINK, FOLDER_SYNC };
enum { ELSEWHERE = -1, OTHER, LOG, DATABASE, RESERVE, FOLDER };

/* In the order of `Order` in disk.rs. Each is off at 0. */
static struct {
    _Atomic int64_t target, kill_in, fail_sync_in, fail_write_in, capacity, skips_syncs, holds_syncs, held;
} *orders;

static const char *folder;
static int trace;

__attribute__((constructor)) static void start(void) {
    if (!getenv("DISK_FOLDER")) return;
    orders = mmap(0, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED,
                  open(getenv("DISK_ORDERS"), O_RDWR | O_CLOEXEC), 0);
    trace = open(getenv("DISK_TRACE"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (orders == MAP_FAILED || trace < 0) abort();
    folder = getenv("DISK_FOLDER");
}

static int kind_of_path(const char *path) {
    if (!folder || strncmp(path, folder, strlen(folder))) return ELSEWHERE;
    const char *name = path + strlen(folder);
    if (!*name) return FOLDER;
    if (!strcmp(name, "/triplewire.db-wal")) return LOG;
    if (!strcmp(name, "/triplewire.db")) return DATABASE;
    return strcmp(name, "/reserve") ? OTHER : RESERVE;
}

static int kind_of(int file, struct stat *status) {
    char link[32], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) < 0 || fstat(file, status) ? ELSEWHERE : kind_of_path(path);
}

static int is_due(_Atomic int64_t *countdown, int kind) {
    return (!orders->target || orders->target == kind) && *countdown > 0 && --*countdown == 0;
}

static void die_if_due(int kind) {
    if (is_due(&orders->kill_in, kind)) raise(SIGKILL);
}

static int fail(int cause) {
    errno = cause;
    return -1;
}

static void note(uint64_t action, uint64_t inode, uint64_t offset, const void *bytes, uint64_t size) {
    uint64_t head[] = {action, inode, offset, size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)bytes, size}};
    if (writev(trace, parts, 2) < 0) abort();
}

/* Gives the size of the folder's files, and prints the inode and name of each. */
static int64_t survey(FILE *listing) {
    DIR *entries = opendir(folder);
    int64_t size = 0;
    struct stat status;
    for (struct dirent *entry; (entry = readdir(entries));) {
        if (fstatat(dirfd(entries), entry->d_name, &status, 0) || !S_ISREG(status.st_mode)) continue;
        size += status.st_size;
        if (listing) fprintf(listing, "%llu %s\n", (unsigned long long)status.st_ino, entry->d_name);
    }
    closedir(entries);
    return size;
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    struct stat status;
    int kind = kind_of(file, &status);
    if (kind == ELSEWHERE) return syscall(SYS_pwrite64, file, bytes, size, offset);
    die_if_due(kind);
    if (is_due(&orders->fail_write_in, kind)) return fail(EIO);
    int64_t capacity = orders->capacity;
    if (capacity && offset + (int64_t)size > status.st_size) {
        int64_t left = capacity - survey(0), room = status.st_size + (left > 0 ? left : 0) - offset;
        if (room <= 0) return fail(ENOSPC);
        if (room < (int64_t)size) size = room;
    }
    ssize_t written = syscall(SYS_pwrite64, file, bytes, size, offset);
    if (written > 0) note(WRITE, status.st_ino, offset, bytes, written);
    return written;
}

int ftruncate64(int file, off64_t size) {
    struct stat status;
    int kind = kind_of(file, &status);
    /* The reserve is allocated by a bare system call, so this is the first that is seen of it. */
    if (kind == RESERVE && orders->capacity && survey(0) > orders->capacity) return fail(ENOSPC);
    if (kind != ELSEWHERE && kind != RESERVE) {
        die_if_due(kind);
        note(TRUNCATE, status.st_ino, size, 0, 0);
    }
    return syscall(SYS_ftruncate, file, size);
}

/* The trace says what is durable, so the real disk is spared. */
int fsync(int file) {
    struct stat status;
    int kind = kind_of(file, &status);
    if (kind == ELSEWHERE) return syscall(SYS_fsync, file);
    /* Writes gather meanwhile, as they do behind a real sync. */
    usleep(200);
    for (; orders->holds_syncs; usleep(1000)) orders->held = 1;
    die_if_due(kind);
    if (orders->skips_syncs) return 0;
    if (kind == FOLDER) {
        char *names;
        size_t size;
        FILE *listing = open_memstream(&names, &size);
        survey(listing);
        fclose(listing);
        note(FOLDER_SYNC, 0, 0, names, size);
        free(names);
        return 0;
    }
    int fails = is_due(&orders->fail_sync_in, kind);
    note(fails ? FAILED_SYNC : SYNC, status.st_ino, 0, 0, 0);
    return fails ? fail(EIO) : 0;
}

int unlink(const char *path) {
    struct stat status;
    int kind = kind_of_path(path);
    if (kind != ELSEWHERE && !stat(path, &status)) {
        die_if_due(kind);
        note(UNLINK, status.st_ino, 0, 0, 0);
    }
    return unlinkat(AT_FDCWD, path, 0);
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) { return pwrite64(file, bytes, size, offset); }
int ftruncate(int file, off_t size) { return ftruncate64(file, size); }
int fdatasync(int file) { return fsync(file); }
