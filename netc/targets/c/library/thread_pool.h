/* A pool of threads that shares out numbered tasks. Several nets may use one, in turns. */

#ifndef NETC_THREAD_POOL_H
#define NETC_THREAD_POOL_H

#include "base.h"

typedef struct ThreadPool ThreadPool;
typedef void Task(const void *work, Int task, int thread);

/* `threads` counts the caller's own, and 0 means one for each processor that it may use. */
API int create_pool(ThreadPool **pool, int threads);
API void destroy_pool(ThreadPool *pool);
API int pool_size(const ThreadPool *pool);

/* Starts the threads anew if this process is a child that has forked from their own. */
API int revive_pool(ThreadPool *pool);

/* Runs `task` for each number below `tasks`, and returns when all have ended. */
API void parallel_for(ThreadPool *pool, Task *task, const void *work, Int tasks);

#endif
