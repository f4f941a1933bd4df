/* All that the library asks of an operating system: memory, files, a clock, and threads.

   It has three forms: Windows, POSIX, and POSIX without threads. */

#ifndef NETC_PLATFORM_H
#define NETC_PLATFORM_H

#include "base.h"

#ifndef NETC_THREADS
#if defined __wasm__ && !defined __wasm_atomics__
#define NETC_THREADS 0
#else
#define NETC_THREADS 1
#endif
#endif

enum { HUGE_PAGE = 2 << 20 };

#ifdef _WIN32

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <malloc.h>
#include <windows.h>

HELPER void *allocate_aligned(size_t bytes) { return _aligned_malloc(bytes, CACHE_LINE); }
HELPER void free_aligned(void *data) { _aligned_free(data); }

/* The path is UTF-8, or else in the system's code page, as `argv` is. */
HELPER FILE *open_binary(const char *path) {
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *wide = length ? malloc(length * sizeof *wide) : NULL;
    int is_wide = wide && MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
    FILE *file = is_wide ? _wfopen(wide, L"rb") : NULL;
    free(wide);
    return file ? file : fopen(path, "rb");
}

HELPER double clock_seconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

#else

#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/mman.h>
#include <sys/syscall.h>
#endif

HELPER void *allocate_aligned(size_t bytes) {
    void *data;
    if (posix_memalign(&data, bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, bytes)) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE) madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return data;
}

HELPER void free_aligned(void *data) { free(data); }
HELPER FILE *open_binary(const char *path) { return fopen(path, "rb"); }

HELPER double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif

#if !NETC_THREADS

typedef int Thread, Monitor;
#define THREAD_MAIN(name, argument) static int name(void *argument)

HELPER int start_thread(Thread *thread, int (*function)(void *), void *argument) {
    (void)thread, (void)function, (void)argument;
    return NO_THREADS;
}

HELPER void join_thread(Thread *thread) { (void)thread; }
HELPER void yield_thread(void) {}
HELPER long process_id(void) { return 1; }
HELPER Int processor_count(void) { return 1; }
HELPER void init_monitor(Monitor *monitor) { (void)monitor; }
HELPER void destroy_monitor(Monitor *monitor) { (void)monitor; }
HELPER void enter_monitor(Monitor *monitor) { (void)monitor; }
HELPER void leave_monitor(Monitor *monitor) { (void)monitor; }
HELPER void await_monitor(Monitor *monitor) { (void)monitor; }
HELPER void wake_monitor(Monitor *monitor) { (void)monitor; }

#elif defined _WIN32

typedef HANDLE Thread;
#define THREAD_MAIN(name, argument) static DWORD WINAPI name(void *argument)

typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE wake;
} Monitor;

HELPER int start_thread(Thread *thread, LPTHREAD_START_ROUTINE function, void *argument) {
    return (*thread = CreateThread(NULL, 0, function, argument, 0, NULL)) ? OK : NO_THREADS;
}

HELPER void join_thread(Thread *thread) {
    WaitForSingleObject(*thread, INFINITE);
    CloseHandle(*thread);
}

HELPER void yield_thread(void) { SwitchToThread(); }
HELPER long process_id(void) { return 1; } /* nothing forks */

HELPER Int processor_count(void) {
    DWORD_PTR allowed, all;
    int is_known = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed;
    return is_known ? __builtin_popcountll(allowed) : 1;
}

HELPER void init_monitor(Monitor *m) { *m = (Monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
HELPER void destroy_monitor(Monitor *m) { (void)m; }
HELPER void enter_monitor(Monitor *m) { AcquireSRWLockExclusive(&m->lock); }
HELPER void leave_monitor(Monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
HELPER void await_monitor(Monitor *m) {
    SleepConditionVariableSRW(&m->wake, &m->lock, INFINITE, 0);
}
HELPER void wake_monitor(Monitor *m) { WakeAllConditionVariable(&m->wake); }

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>

typedef pthread_t Thread;
#define THREAD_MAIN(name, argument) static void *name(void *argument)

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
} Monitor;

/* Starts a thread that takes none of the program's signals, only those of its own faults. */
HELPER int start_thread(Thread *thread, void *(*function)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? NO_THREADS : OK;
}

HELPER void join_thread(Thread *thread) { pthread_join(*thread, NULL); }
HELPER void yield_thread(void) { sched_yield(); }
HELPER long process_id(void) { return (long)getpid(); }

HELPER void init_monitor(Monitor *m) {
    *m = (Monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

HELPER void destroy_monitor(Monitor *m) {
    pthread_cond_destroy(&m->wake);
    pthread_mutex_destroy(&m->lock);
}

HELPER void enter_monitor(Monitor *m) { pthread_mutex_lock(&m->lock); }
HELPER void leave_monitor(Monitor *m) { pthread_mutex_unlock(&m->lock); }
HELPER void await_monitor(Monitor *m) { pthread_cond_wait(&m->wake, &m->lock); }
HELPER void wake_monitor(Monitor *m) { pthread_cond_broadcast(&m->wake); }

#ifdef __linux__

/* The number at `position` in a file of a control group, or 0 where there is none. */
HELPER double group_number(const char *root, const char *group, const char *name, int position) {
    char path[1024];
    double numbers[2] = {0, 0};
    int length = snprintf(path, sizeof path, "%s%s/%s", root, group, name);
    FILE *file = length < (int)sizeof path ? fopen(path, "re") : NULL;
    if (!file) return 0;
    int count = fscanf(file, "%lf %lf", &numbers[0], &numbers[1]);
    fclose(file);
    return count > position ? numbers[position] : 0;
}

/* Lowers `count` to the CPU quota of each group that `memberships` lists, and of those above it.
   Version 2 of control groups is mounted at `v2`, and the CPU controller of version 1 at `v1`. */
HELPER Int within_quota(Int count, const char *memberships, const char *v2, const char *v1) {
    FILE *file = fopen(memberships, "re");
    for (char line[512]; file && fgets(line, sizeof line, file);) {
        char *group = strchr(line, '/');
        if (!group || (strncmp(line, "0::", 3) && !strstr(line, "cpu:") && !strstr(line, "cpu,")))
            continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = 0;
            int is_v2 = line[0] == '0';
            double quota =
                group_number(is_v2 ? v2 : v1, group, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
            double period = is_v2 ? group_number(v2, group, "cpu.max", 1)
                                  : group_number(v1, group, "cpu.cfs_period_us", 0);
            if (quota > 0 && period > 0 && quota / period < (double)count)
                count = (Int)ceil(quota / period);
        }
    }
    if (file) fclose(file);
    return count;
}

/* The processors that the affinity mask and a container's quota leave to this thread. */
HELPER Int processor_count(void) {
    unsigned long mask[128] = {0};
    Int count = 0;
    if (syscall(SYS_sched_getaffinity, 0, sizeof mask, mask) > 0)
        for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
            count += __builtin_popcountl(mask[i]);
    if (!count) count = max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return within_quota(count, "/proc/self/cgroup", "/sys/fs/cgroup", "/sys/fs/cgroup/cpu");
}

#else

HELPER Int processor_count(void) { return max(sysconf(_SC_NPROCESSORS_ONLN), 1); }

#endif
#endif

/* Tells the processor that this thread is spinning. */
HELPER void pause_processor(void) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__ || defined __ARM_ARCH_7A__
    __asm__ volatile("yield");
#endif
}

/* Subnormal numbers slow some processors down a hundredfold, and mean nothing in a long sum. */
#if defined __x86_64__
HELPER unsigned float_mode(void) { return __builtin_ia32_stmxcsr(); }
HELPER void set_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
enum { FLUSH_TO_ZERO = 0x8040 };
#else
HELPER unsigned float_mode(void) { return 0; }
HELPER void set_float_mode(unsigned mode) { (void)mode; }
enum { FLUSH_TO_ZERO = 0 };
#endif

#endif
