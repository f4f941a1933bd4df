/* A team of threads that shares out numbered tasks.

   Each thread starts on a range of its own, so that it meets the rows that it wrote in the layer
   before, and then helps the others. The caller never waits for a thread that has not begun. */

enum { MOST_THREADS = 256, SPINS = 4000 };

typedef void Task(const void *work, Int task, int thread);

typedef struct Team Team;

typedef struct {
    _Alignas(CACHE_LINE) _Atomic Int next;
    Int end;
    Team *team;
    pthread_t thread;
} Member;

struct Team {
    int size, started;
    Block members;
    Task *task;
    const void *work;
    atomic_uint round; /* odd while there are tasks to take */
    atomic_int busy, asleep, stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void relax(int spins) {
    if (spins % 256 == 255) sched_yield(); /* there may be more threads than processors */
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}

static void take_tasks(Team *team, int thread) {
    Member *members = team->members.data;
    for (int i = 0; i < team->size; i++) {
        Member *owner = &members[(thread + i) % team->size];
        for (Int task; (task = atomic_fetch_add(&owner->next, 1)) < owner->end;)
            team->task(team->work, task, thread);
    }
}

static unsigned await_round(Team *team, unsigned seen) {
    for (int spins = 0; spins < SPINS && team->round == seen; spins++) relax(spins);
    if (team->round == seen) {
        pthread_mutex_lock(&team->lock);
        team->asleep++;
        while (team->round == seen) pthread_cond_wait(&team->wake, &team->lock);
        team->asleep--;
        pthread_mutex_unlock(&team->lock);
    }
    return team->round;
}

static void *serve(void *argument) {
    Member *self = argument;
    Team *team = self->team;
    for (unsigned round = 0; !team->stopping;) {
        round = await_round(team, round);
        team->busy++;
        if (round % 2 && team->round == round)
            take_tasks(team, (int)(self - (Member *)team->members.data));
        team->busy--;
    }
    return NULL;
}

static void announce(Team *team, unsigned rounds) {
    team->round += rounds;
    if (team->asleep) {
        pthread_mutex_lock(&team->lock);
        pthread_cond_broadcast(&team->wake);
        pthread_mutex_unlock(&team->lock);
    }
}

HELPER void share(Team *team, Task *task, const void *work, Int tasks) {
    if (team->size == 1 || tasks == 1) {
        for (Int i = 0; i < tasks; i++) task(work, i, 0);
        return;
    }
    Member *members = team->members.data;
    for (int i = 0; i < team->size; i++) {
        atomic_store_explicit(&members[i].next, tasks * i / team->size, memory_order_relaxed);
        members[i].end = tasks * (i + 1) / team->size;
    }
    team->task = task;
    team->work = work;
    announce(team, 1);
    take_tasks(team, 0);
    team->round++;
    for (unsigned spins = 0; team->busy; spins++) relax(spins % 256);
}

static int start_team(Team *team, int size) {
    team->size = (int)least(size ? size : most(sysconf(_SC_NPROCESSORS_ONLN), 1), MOST_THREADS);
    TRY(reserve(&team->members, team->size * sizeof(Member)));
    if (pthread_mutex_init(&team->lock, NULL)) return NO_THREADS;
    if (pthread_cond_init(&team->wake, NULL)) {
        pthread_mutex_destroy(&team->lock);
        return NO_THREADS;
    }
    for (team->started = 1; team->started < team->size; team->started++) {
        Member *member = (Member *)team->members.data + team->started;
        member->team = team;
        if (pthread_create(&member->thread, NULL, serve, member)) return NO_THREADS;
    }
    return OK;
}

static void stop_team(Team *team) {
    if (team->started) {
        team->stopping = 1;
        announce(team, 2);
        for (int i = 1; i < team->started; i++)
            pthread_join(((Member *)team->members.data)[i].thread, NULL);
        pthread_cond_destroy(&team->wake);
        pthread_mutex_destroy(&team->lock);
    }
    free(team->members.data);
}
