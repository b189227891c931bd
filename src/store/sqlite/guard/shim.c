/* An SQLite VFS over the default one. It gives every page a checksum, notes how far the write-ahead
 * log is synced, and lets nothing more be written once a write or sync has failed. mod.rs is its
 * only caller, and says why it is needed. */

#include <errno.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { LOG_HEADER = 32, FRAME_HEADER = 24, TRAILER = 12, SMALLEST_PAGE = 512, LARGEST_PAGE = 65536 };
enum { NO_FAULT, DATABASE_PAGE, LOG_PAGE, WRITE, SYNC };

/* mod.rs has the same three types. */
typedef uint32_t Checksum(const unsigned char *bytes, size_t size, uint32_t seed);

typedef struct {
    uint32_t kind;
    uint32_t detail; /* The page's number, or the errno. */
} Fault;

typedef struct {
    unsigned char salt[8]; /* It differs each time that the log starts over. */
    uint64_t end;          /* The offset after its last commit, or 0 if that is not known. */
} LogEnd;

/* One for each store, shared by its connections. Only the one that writes touches the log's fields. */
typedef struct {
    sqlite3_vfs vfs;
    sqlite3_vfs *inner;
    Checksum *checksum;
    char name[40];
    _Atomic uint64_t fault;
    LogEnd log;
    int is_log_synced;
} Guard;

/* The default VFS's own file follows it in memory. */
typedef struct {
    sqlite3_file base;
    Guard *guard;
    int is_log;
    int is_new;
    int is_checkpointing;
    int is_mending_header;
    sqlite3_int64 held_offset; /* Where `held` belongs, or 0. */
    unsigned char held[FRAME_HEADER];
} File;

#define INNER(file) ((sqlite3_file *)((File *)(file) + 1))
#define FORWARD(method, file, ...) INNER(file)->pMethods->method(INNER(file), ##__VA_ARGS__)

static int is_page(int size) {
    return size >= SMALLEST_PAGE && size <= LARGEST_PAGE && (size & (size - 1)) == 0;
}

static uint32_t big_endian(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static int is_intact(File *file, const unsigned char *page, int size, uint32_t number) {
    return big_endian(page + size - TRAILER) == file->guard->checksum(page, size - TRAILER, number);
}

/* A page ends in its checksum and two words that balance it. SQLite has summed a log frame before the
 * VFS sees it, over pairs of native words: s += x + t, t += y + s. Taking from both words what the
 * checksum adds leaves that sum as it was, so the frame stays valid for any SQLite. */
static void stamp(File *file, unsigned char *page, int size, uint32_t number) {
    unsigned char *trailer = page + size - TRAILER;
    uint32_t sum = file->guard->checksum(page, size - TRAILER, number), before, words[3];
    memcpy(&before, trailer, sizeof before);
    for (int at = 0; at < 4; at++) trailer[at] = (unsigned char)(sum >> (24 - 8 * at));
    memcpy(words, trailer, TRAILER);
    words[1] -= words[0] - before;
    words[2] -= words[0] - before;
    memcpy(trailer, words, TRAILER);
}

/* The first fault stays. */
static void note(File *file, uint32_t kind, uint32_t detail) {
    uint64_t none = 0;
    atomic_compare_exchange_strong(&file->guard->fault, &none, (uint64_t)kind << 32 | detail);
}

/* SQLite ignores the errors of its own checkpoints, so they are noted here. Lack of room does no harm. */
static int outcome(File *file, uint32_t kind, int code) {
    if (code == SQLITE_OK || code == SQLITE_FULL) return code;
    int cause = 0;
    FORWARD(xFileControl, file, SQLITE_FCNTL_LAST_ERRNO, &cause);
#ifdef EDQUOT
    if (code == SQLITE_IOERR_WRITE && cause == EDQUOT) return SQLITE_FULL;
#endif
    note(file, kind, (uint32_t)cause);
    return code;
}

static int write_through(File *file, const void *bytes, int size, sqlite3_int64 offset) {
    if (file->guard->fault) return SQLITE_IOERR_WRITE;
    int code = outcome(file, WRITE, FORWARD(xWrite, file, bytes, size, offset));
    if (file->is_log) {
        file->guard->is_log_synced = 0;
        if (code != SQLITE_OK) file->guard->log.end = 0;
    }
    return code;
}

/* Page numbers are in the frames' headers, so one read takes a header with its page. */
static int read_log_page(File *file, void *page, int size, sqlite3_int64 offset, uint32_t *number) {
    unsigned char frame[FRAME_HEADER + LARGEST_PAGE];
    int code = FORWARD(xRead, file, frame, FRAME_HEADER + size, offset - FRAME_HEADER);
    *number = big_endian(frame);
    memcpy(page, frame + FRAME_HEADER, size);
    return code;
}

static int guarded_read(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset) {
    File *file = (File *)base;
    /* A writer reads a whole frame only to write its header again. Recovery checks frames by itself. */
    file->is_mending_header = file->is_log && is_page(size - FRAME_HEADER);
    if (file->is_log && size == LOG_HEADER && offset == 0) {
        /* Recovery begins so, and commits may then go on in the same log. */
        int code = FORWARD(xRead, file, bytes, size, offset);
        memcpy(file->guard->log.salt, (unsigned char *)bytes + 16, sizeof file->guard->log.salt);
        return code;
    }
    if (!is_page(size)) return FORWARD(xRead, file, bytes, size, offset);

    uint32_t number = (uint32_t)(offset / size + 1);
    int code = file->is_log ? read_log_page(file, bytes, size, offset, &number)
                            : FORWARD(xRead, file, bytes, size, offset);
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ) return code;
    /* CREATE TABLE may read a page that it has just vacated, and that was never written. */
    if (code == SQLITE_IOERR_SHORT_READ && file->is_new) return code;
    if (code == SQLITE_OK && is_intact(file, bytes, size, number)) return SQLITE_OK;
    note(file, file->is_log ? LOG_PAGE : DATABASE_PAGE, number);
    return SQLITE_IOERR_DATA;
}

/* SQLite writes a new frame's header and then its page. They go as one, which saves a system call. */
static int write_log(File *file, unsigned char *bytes, int size, sqlite3_int64 offset) {
    int is_mending = file->is_mending_header, has_header = file->held_offset + FRAME_HEADER == offset;
    file->is_mending_header = 0;
    file->held_offset = 0;
    if (size == LOG_HEADER && offset == 0) {
        memcpy(file->guard->log.salt, bytes + 16, sizeof file->guard->log.salt);
        file->guard->log.end = LOG_HEADER;
        return write_through(file, bytes, size, offset);
    }
    if (size == FRAME_HEADER) {
        if (is_mending) return write_through(file, bytes, size, offset);
        memcpy(file->held, bytes, size);
        file->held_offset = offset;
        return SQLITE_OK;
    }
    if (!is_page(size)) return SQLITE_IOERR_WRITE;

    unsigned char frame[FRAME_HEADER + LARGEST_PAGE];
    if (!has_header) {
        /* A long transaction writes a page over its own earlier frame. */
        int code = FORWARD(xRead, file, frame, FRAME_HEADER, offset - FRAME_HEADER);
        if (code != SQLITE_OK) return code;
        stamp(file, bytes, size, big_endian(frame));
        return write_through(file, bytes, size, offset);
    }
    stamp(file, bytes, size, big_endian(file->held));
    memcpy(frame, file->held, FRAME_HEADER);
    memcpy(frame + FRAME_HEADER, bytes, size);
    int code = write_through(file, frame, FRAME_HEADER + size, offset - FRAME_HEADER);
    int is_commit = big_endian(frame + 4) != 0;
    if (code == SQLITE_OK && is_commit) file->guard->log.end = offset + size;
    return code;
}

/* The reserved bytes of SQLite's buffer are the VFS's to change. */
static int guarded_write(sqlite3_file *base, const void *bytes, int size, sqlite3_int64 offset) {
    File *file = (File *)base;
    if (file->is_log) return write_log(file, (unsigned char *)bytes, size, offset);
    if (!is_page(size)) return SQLITE_IOERR_WRITE;
    /* A checkpoint copies pages that were checked a moment ago. */
    if (!file->is_checkpointing) stamp(file, (unsigned char *)bytes, size, (uint32_t)(offset / size + 1));
    return write_through(file, bytes, size, offset);
}

static int guarded_truncate(sqlite3_file *base, sqlite3_int64 size) {
    File *file = (File *)base;
    if (file->guard->fault) return SQLITE_IOERR_TRUNCATE;
    if (file->is_log && size == 0) file->guard->log.end = 0;
    return outcome(file, WRITE, FORWARD(xTruncate, file, size));
}

/* After a failed sync the system may drop the pages and call them clean, so a second would succeed and lie. */
static int guarded_sync(sqlite3_file *base, int flags) {
    File *file = (File *)base;
    if (file->guard->fault) return SQLITE_IOERR_FSYNC;
    int code = outcome(file, SYNC, FORWARD(xSync, file, flags));
    if (file->is_log) file->guard->is_log_synced = code == SQLITE_OK;
    return code;
}

static int guarded_control(sqlite3_file *base, int operation, void *argument) {
    if (operation == SQLITE_FCNTL_CKPT_START || operation == SQLITE_FCNTL_CKPT_DONE) {
        ((File *)base)->is_checkpointing = operation == SQLITE_FCNTL_CKPT_START;
    }
    return FORWARD(xFileControl, base, operation, argument);
}

/* A part of a page could not be checked. */
static int guarded_characteristics(sqlite3_file *file) {
    return FORWARD(xDeviceCharacteristics, file) & ~SQLITE_IOCAP_SUBPAGE_READ;
}

static int close_file(sqlite3_file *file) { return FORWARD(xClose, file); }
static int file_size(sqlite3_file *file, sqlite3_int64 *size) { return FORWARD(xFileSize, file, size); }
static int lock(sqlite3_file *file, int level) { return FORWARD(xLock, file, level); }
static int unlock(sqlite3_file *file, int level) { return FORWARD(xUnlock, file, level); }
static int is_reserved(sqlite3_file *file, int *answer) { return FORWARD(xCheckReservedLock, file, answer); }
static int sector_size(sqlite3_file *file) { return FORWARD(xSectorSize, file); }
static void shared_barrier(sqlite3_file *file) { FORWARD(xShmBarrier, file); }
static int shared_unmap(sqlite3_file *file, int delete) { return FORWARD(xShmUnmap, file, delete); }
static int shared_lock(sqlite3_file *file, int first, int count, int flags) {
    return FORWARD(xShmLock, file, first, count, flags);
}
static int shared_map(sqlite3_file *file, int region, int size, int extend, void volatile **address) {
    return FORWARD(xShmMap, file, region, size, extend, address);
}

/* Version 2 has no memory-mapped reads, which would pass the checks by. */
static const sqlite3_io_methods METHODS = {
    .iVersion = 2,
    .xClose = close_file,
    .xRead = guarded_read,
    .xWrite = guarded_write,
    .xTruncate = guarded_truncate,
    .xSync = guarded_sync,
    .xFileSize = file_size,
    .xLock = lock,
    .xUnlock = unlock,
    .xCheckReservedLock = is_reserved,
    .xFileControl = guarded_control,
    .xSectorSize = sector_size,
    .xDeviceCharacteristics = guarded_characteristics,
    .xShmMap = shared_map,
    .xShmLock = shared_lock,
    .xShmBarrier = shared_barrier,
    .xShmUnmap = shared_unmap,
};

static int guarded_open(sqlite3_vfs *vfs, sqlite3_filename name, sqlite3_file *base, int flags, int *opened) {
    Guard *guard = (Guard *)vfs;
    sqlite3_vfs *inner = guard->inner;
    if (!(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL))) return inner->xOpen(inner, name, base, flags, opened);

    int is_log = (flags & SQLITE_OPEN_WAL) != 0;
    *(File *)base = (File){.guard = guard, .is_log = is_log, .is_new = !is_log && (flags & SQLITE_OPEN_CREATE)};
    INNER(base)->pMethods = 0;
    int code = inner->xOpen(inner, name, INNER(base), flags, opened);
    if (INNER(base)->pMethods) base->pMethods = &METHODS;
    return code;
}

/* Registers a VFS for good. Null if memory runs out. */
Guard *tw_guard_new(Checksum *checksum) {
    sqlite3_vfs *inner = sqlite3_vfs_find(0);
    Guard *guard = inner ? sqlite3_malloc(sizeof *guard) : 0;
    if (!guard) return 0;
    /* The copy's other methods are the default's own, which need only the copied fields. */
    *guard = (Guard){.vfs = *inner, .inner = inner, .checksum = checksum};
    sqlite3_snprintf(sizeof guard->name, guard->name, "triplewire-%p", (void *)guard);
    guard->vfs.zName = guard->name;
    guard->vfs.szOsFile += sizeof(File);
    guard->vfs.xOpen = guarded_open;
    sqlite3_vfs_register(&guard->vfs, 0);
    return guard;
}

void tw_guard_reset(Guard *guard) {
    guard->fault = 0;
    guard->log.end = 0;
}

const char *tw_guard_name(const Guard *guard) { return guard->name; }

Fault tw_guard_fault(Guard *guard) {
    uint64_t fault = guard->fault;
    return (Fault){(uint32_t)(fault >> 32), (uint32_t)fault};
}

LogEnd tw_guard_synced(const Guard *guard) { return guard->is_log_synced ? guard->log : (LogEnd){{0}, 0}; }

/* Only for a database that has no page yet. */
int tw_reserve_trailer(sqlite3 *database) {
    int size = TRAILER;
    return sqlite3_file_control(database, "main", SQLITE_FCNTL_RESERVE_BYTES, &size);
}
