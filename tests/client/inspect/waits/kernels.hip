// Each kernel's name starts with what must be found in it: sync, poll or none.
// The grid sync is that of AMD's device library, which cooperative groups call.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define CALLED static DEVICE __attribute__((noinline))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()

enum {
    WORKGROUP = 3,
    AGENT,
    SYSTEM
};

extern "C" DEVICE void __ockl_grid_sync();
extern "C" DEVICE int __ockl_grid_is_valid();
extern "C" DEVICE unsigned long __ockl_get_num_groups(unsigned);

CALLED void sync_grid()
{
    __ockl_grid_sync();
}
CALLED void spin(volatile unsigned *flag)
{
    while (!*flag)
        ;
}
CALLED void spin_later(unsigned *flag)
{
    spin(flag + THREAD);
    flag[1] = 0;
}
CALLED float square(float value)
{
    return value * value;
}

static DEVICE unsigned swap(unsigned *word, unsigned expected, unsigned desired)
{
    __hip_atomic_compare_exchange_strong(word, &expected, desired, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED, AGENT);
    return expected;
}

KERNEL sync_always(float *x)
{
    x[THREAD] *= 2;
    __ockl_grid_sync();
    x[THREAD + 1] += 1;
}

KERNEL sync_in_a_loop(float *x, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        x[THREAD] += x[THREAD + i];
        __ockl_grid_sync();
    }
}

KERNEL sync_in_a_callee(float *x)
{
    sync_grid();
    x[THREAD] *= 2;
}

KERNEL poll_acquire(unsigned *count, unsigned all)
{
    if (!THREAD) {
        __hip_atomic_fetch_add(count, 1, __ATOMIC_RELEASE, AGENT);
        while (__hip_atomic_load(count, __ATOMIC_ACQUIRE, AGENT) < all)
            __builtin_amdgcn_s_sleep(1);
    }
}

KERNEL poll_volatile(volatile unsigned *count)
{
    while (*count < 304)
        ;
}
KERNEL poll_system(unsigned long *flags)
{
    while (!__hip_atomic_load(flags + THREAD, __ATOMIC_RELAXED, SYSTEM))
        ;
}
KERNEL poll_add_zero(unsigned *flags)
{
    while (!__hip_atomic_fetch_add(flags + THREAD, 0, __ATOMIC_SEQ_CST, AGENT))
        ;
}
KERNEL poll_swap_alike(unsigned *count, unsigned all)
{
    while (swap(count, all, all) != all)
        ;
}
KERNEL poll_take_signal(unsigned *signals)
{
    while (swap(signals + THREAD, 1, 0) != 1)
        ;
}
KERNEL poll_exchange(unsigned *signals)
{
    while (!__hip_atomic_exchange(signals + THREAD, 0, __ATOMIC_RELAXED, AGENT))
        ;
}
KERNEL poll_past_a_fence(unsigned *flags)
{
    while (!flags[THREAD])
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
}
KERNEL poll_float(volatile double *value)
{
    while (value[THREAD] < 0.5)
        ;
}
KERNEL poll_byte(volatile char *flags)
{
    while (!flags[BLOCK - 1])
        ;
}
KERNEL poll_in_a_callee(unsigned *flag)
{
    spin_later(flag);
}
KERNEL poll_by_wave_vote(volatile unsigned *flags)
{
    while (__builtin_amdgcn_ballot_w64(!flags[THREAD]))
        ;
}

KERNEL poll_with_timeout(volatile unsigned *flags, unsigned *late)
{
    for (long start = __builtin_readcyclecounter(); !flags[THREAD];)
        if (__builtin_readcyclecounter() - start > late[THREAD]) {
            *late = 1;
            break;
        }
}

KERNEL poll_through_shared_memory(volatile int *flag)
{
    volatile __attribute__((shared)) int seen;
    do {
        __builtin_amdgcn_s_barrier();
        if (!THREAD)
            seen = *flag;
        __builtin_amdgcn_s_barrier();
    } while (!seen);
}

KERNEL poll_each_peer(volatile unsigned **flags, float *x, int peers)
{
    for (int i = 0; i < peers; i++) {
        while (flags[i][THREAD] != 1)
            ;
        x[i] += 1;
    }
}

#if defined __GFX9__ && defined __OPTIMIZE__
// As Tensile's stream-K.
KERNEL poll_scalar(unsigned *flag)
{
    for (unsigned value = 0; value != 1;)
        asm volatile("s_load_dword %0, %1, 0 glc\ns_waitcnt lgkmcnt(0)" : "=s"(value) : "s"(flag));
}

KERNEL poll_buffer(unsigned *flags)
{
    auto buffer = __builtin_amdgcn_make_buffer_rsrc(flags, 0, 4096, 0);
    while (!__builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * THREAD, 0, 17))
        asm volatile("" ::: "memory");
}
#endif

KERNEL none_plain(float *x)
{
    x[THREAD] *= 2;
}
KERNEL none_callee(float *x)
{
    x[THREAD] = square(x[0]);
}
KERNEL none_grid_size(float *x)
{
    x[THREAD] *= __ockl_get_num_groups(0);
}
KERNEL none_grid_is_valid(float *x)
{
    x[0] = __ockl_grid_is_valid();
}

// Whoever holds a lock is running.
KERNEL none_mutex(float *x, unsigned *lock)
{
    while (swap(lock, 0, 1))
        ;
    x[0] += 1;
    __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, AGENT);
}

KERNEL none_atomic_product(unsigned *x, unsigned *product)
{
    for (unsigned seen = 0, old = 1; seen != old;) {
        seen = *(volatile unsigned *)product;
        old = swap(product, seen, seen * x[THREAD]);
    }
}

KERNEL none_work_queue(float *x, unsigned *next, unsigned count)
{
    for (unsigned i; (i = __hip_atomic_fetch_add(next, 1, __ATOMIC_RELAXED, AGENT)) < count;)
        x[i] *= 2;
}

KERNEL none_search(volatile unsigned *keys, unsigned *found)
{
    unsigned i = THREAD;
    while (keys[i] != 7)
        i++;
    *found = i;
}

KERNEL none_linked_list(volatile int *parents, int *root)
{
    int i = THREAD;
    while (parents[i] >= 0)
        i = parents[i];
    *root = i;
}

KERNEL none_counted_samples(volatile float *values, float *x)
{
    float sum = 0;
    for (unsigned i = 0; i < THREAD; i++)
        if (values[THREAD] > 0)
            sum += x[i];
    x[THREAD] = sum;
}

KERNEL none_spin_in_the_block(float *x)
{
    volatile __attribute__((shared)) int ready;
    if (!THREAD)
        ready = 1;
    while (!ready)
        ;
    x[0] = 1;
}

KERNEL unknown_pointer(void (*function)())
{
    function();
}
