/* Each thread starts on a range of its own, so that it meets the rows that it wrote in the layer
   before, and then helps the others. The caller never waits for a thread that has not begun. */

#include "thread_pool.h"

#include "platform.h"

#include <stdatomic.h>

enum { MAX_THREADS = NETC_THREADS ? 256 : 1, SPINS = 4000 };

typedef struct {
    _Alignas(CACHE_LINE) _Atomic Int next;
    Int end;
    ThreadPool *pool;
    Thread thread;
} Worker;

struct ThreadPool {
    int size, started;
    long process; /* in which the threads run */
    Task *task;
    const void *work;
    atomic_uint round; /* odd while there are tasks to take */
    atomic_int busy, asleep, stopping;
    Monitor monitor;
    Worker workers[]; /* the first is the caller */
};

static void relax(int spins) {
    if (spins % 256 == 255) yield_thread(); /* there may be more threads than processors */
    pause_processor();
}

static void take_tasks(ThreadPool *pool, int thread) {
    for (int i = 0; i < pool->size; i++) {
        Worker *owner = &pool->workers[(thread + i) % pool->size];
        for (Int task; (task = atomic_fetch_add(&owner->next, 1)) < owner->end;)
            pool->task(pool->work, task, thread);
    }
}

static unsigned await_round(ThreadPool *pool, unsigned seen) {
    for (int spins = 0; spins < SPINS && pool->round == seen; spins++) relax(spins);
    if (pool->round == seen) {
        enter_monitor(&pool->monitor);
        pool->asleep++;
        while (pool->round == seen) await_monitor(&pool->monitor);
        pool->asleep--;
        leave_monitor(&pool->monitor);
    }
    return pool->round;
}

THREAD_MAIN(serve, argument) {
    Worker *self = argument;
    ThreadPool *pool = self->pool;
    for (unsigned round = 0; !pool->stopping;) {
        round = await_round(pool, round);
        pool->busy++;
        if (round % 2 && pool->round == round) take_tasks(pool, (int)(self - pool->workers));
        pool->busy--;
    }
    return 0;
}

static void announce(ThreadPool *pool, unsigned rounds) {
    pool->round += rounds;
    if (pool->asleep) {
        enter_monitor(&pool->monitor);
        wake_monitor(&pool->monitor);
        leave_monitor(&pool->monitor);
    }
}

API void parallel_for(ThreadPool *pool, Task *task, const void *work, Int tasks) {
    if (pool->size == 1 || tasks == 1) {
        for (Int i = 0; i < tasks; i++) task(work, i, 0);
        return;
    }
    for (int i = 0; i < pool->size; i++) {
        Worker *worker = &pool->workers[i];
        atomic_store_explicit(&worker->next, tasks * i / pool->size, memory_order_relaxed);
        worker->end = tasks * (i + 1) / pool->size;
    }
    pool->task = task;
    pool->work = work;
    announce(pool, 1);
    take_tasks(pool, 0);
    pool->round++;
    for (unsigned spins = 0; pool->busy; spins++) relax(spins % 256);
}

/* A child inherits the lock and the counts as the parent's threads left them, but no thread. */
static void reset_pool(ThreadPool *pool, int size) {
    memset(pool, 0, sizeof *pool);
    pool->size = size;
    pool->started = 1;
    pool->process = process_id();
    init_monitor(&pool->monitor);
}

API int revive_pool(ThreadPool *pool) {
    if (pool->size > 1 && pool->process != process_id()) reset_pool(pool, pool->size);
    for (; pool->started < pool->size; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        TRY(start_thread(&worker->thread, serve, worker));
    }
    return OK;
}

API int create_pool(ThreadPool **pool, int threads) {
    *pool = NULL;
    if (threads < 0) return BAD_ARGUMENT;
    int size = (int)min(threads ? threads : processor_count(), MAX_THREADS);
    ThreadPool *made = allocate_aligned(sizeof *made + size * sizeof(Worker));
    if (!made) return NO_MEMORY;
    reset_pool(made, size);
    int status = revive_pool(made);
    if (status)
        destroy_pool(made);
    else
        *pool = made;
    return status;
}

API void destroy_pool(ThreadPool *pool) {
    if (pool && pool->process == process_id()) {
        pool->stopping = 1;
        announce(pool, 2);
        for (int i = 1; i < pool->started; i++) join_thread(&pool->workers[i].thread);
        destroy_monitor(&pool->monitor);
    }
    free_aligned(pool);
}

API int pool_size(const ThreadPool *pool) { return pool->size; }
