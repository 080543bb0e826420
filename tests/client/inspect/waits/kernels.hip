// The kernels of forms.h for AMD's GPUs, and the forms that only those have.
// The grid sync is that of AMD's device library, which cooperative groups call.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define INLINED static DEVICE __attribute__((always_inline))
#define CALLED static DEVICE __attribute__((noinline))
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define ROW __builtin_amdgcn_workgroup_id_y()
#define BLOCKS ((unsigned)__ockl_get_num_groups(0))
#define ROWS ((unsigned)__ockl_get_num_groups(1))

#define AGENT 4
#define sync_grid __ockl_grid_sync
#define fence() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")
#define nap() __builtin_amdgcn_s_sleep(1)
#define any_lane __builtin_amdgcn_ballot_w64
#define add(word, value) __hip_atomic_fetch_add(word, value, __ATOMIC_RELAXED, AGENT)
#define count_round(word, last) __builtin_amdgcn_atomic_inc32(word, last, __ATOMIC_RELAXED, "agent")
#define maximum(word, value) __hip_atomic_fetch_max(word, value, __ATOMIC_RELAXED, AGENT)
#define set_bits(word, value) __hip_atomic_fetch_or(word, value, __ATOMIC_RELAXED, AGENT)
#define exchange(word, value) __hip_atomic_exchange(word, value, __ATOMIC_RELAXED, AGENT)
#define acquire(word) __hip_atomic_load(word, __ATOMIC_ACQUIRE, AGENT)
#define load_streaming __builtin_nontemporal_load
#define ticks __builtin_readcyclecounter
#define trap __builtin_trap

extern "C" DEVICE void __ockl_grid_sync();
extern "C" DEVICE int __ockl_grid_is_valid();
extern "C" DEVICE unsigned long __ockl_get_num_groups(unsigned);

INLINED void sync_block()
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINED unsigned swap(unsigned *word, unsigned expected, unsigned desired)
{
    __hip_atomic_compare_exchange_strong(word, &expected, desired, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED, AGENT);
    return expected;
}

#include "forms.h"

#if defined __GFX9__ && defined __OPTIMIZE__
// As Tensile's stream-K.
KERNEL poll_scalar(unsigned *flag)
{
    for (unsigned value = 0; value != 1;)
        asm volatile("s_load_dword %0, %1, 0 glc\ns_waitcnt lgkmcnt(0)" : "=s"(value) : "s"(flag));
}
#endif

#ifdef __OPTIMIZE__
KERNEL poll_buffer(unsigned *flags)
{
    auto buffer = __builtin_amdgcn_make_buffer_rsrc(flags, 0, 4096, 0);
    while (!__builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * THREAD, 0, 17))
        asm volatile("" ::: "memory");
}
#endif

// ptxas deletes such a loop.
KERNEL poll_streaming_without_a_nap(unsigned *flags)
{
    while (!load_streaming(flags + THREAD))
        asm volatile("" ::: "memory");
}

KERNEL none_grid_is_valid(float *x)
{
    x[0] = __ockl_grid_is_valid();
}

CALLED void pass_on(void (*function)())
{
    function();
}
KERNEL unknown_tail_call(void (*function)())
{
    pass_on(function);
}
KERNEL unknown_pointer(void (*function)())
{
    function();
}
