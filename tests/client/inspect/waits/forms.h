// Kernels for both vendors. Each name starts with what must be found: sync for a grid sync, grid
// for a hand-written barrier of the whole grid, poll for any other wait, or none.
// clang-format off
typedef unsigned word;
typedef volatile unsigned flag;

#define LEADER if (THREAD == 0)
#define WORK x[BLOCK * 256 + THREAD] *= 2; sync_block()
#define FINISH sync_block(); x[BLOCK * 256 + THREAD] += x[THREAD]

CALLED void sync_later() { sync_grid(); }
CALLED void spin(flag *ready) { while (!*ready); }
CALLED void spin_later(word *ready) { spin(ready + THREAD); ready[1] = 0; }
CALLED float square(float value) { return value * value; }
CALLED word peek(flag *ready) { return *ready; }
CALLED void peek_into(flag *ready, word *value) { *value = *ready; }
CALLED bool is_ready(word value, word epoch) { return value >> 8 == epoch; }
CALLED bool both_set(flag *flags) { return peek(flags) && peek(flags + 1); }
CALLED void lock(word *mutex) { while (swap(mutex, 0, 1)); }
CALLED void unlock(word *mutex) { exchange(mutex, 0); }
CALLED void meet(word *count, word all) { LEADER { add(count, 1); while (acquire(count) < all); } }

KERNEL sync_always(float *x) { WORK; sync_grid(); FINISH; }
KERNEL sync_in_a_loop(float *x, int rounds) { for (int i = 0; i < rounds; i++) { WORK; sync_grid(); } }
KERNEL sync_in_a_callee(float *x) { WORK; sync_later(); }

// Barriers of the whole grid

KERNEL grid_counter(word *count, float *x)
{
    WORK;
    LEADER { fence(); add(count, 1); while (*(flag *)count < BLOCKS); }
    FINISH;
}
KERNEL grid_of_rows(word *state, float *x)
{
    WORK;
    LEADER { add(state + 5, 1); while (acquire(state + 5) != BLOCKS * ROWS) nap(); }
    FINISH;
}
KERNEL grid_in_rounds(word *count, float *x, int rounds)
{
    for (int i = 1; i <= rounds; i++) {
        WORK;
        LEADER { add(count, 1); while (add(count, 0) < i * BLOCKS); }
        FINISH;
    }
}
KERNEL grid_sign_flip(word *count, float *x)
{
    LEADER {
        word old = add(count, BLOCK ? 1 : 0x80000000 - (BLOCKS - 1));
        while (!((old ^ acquire(count)) & 0x80000000));
    }
    FINISH;
}
// As DeepGEMM's, which is compiled for its grid.
KERNEL grid_sign_flip_of_132(word *count, float *x)
{
    LEADER {
        word old = add(count, BLOCK ? 1 : 0x80000000 - 131);
        while (!((old ^ acquire(count)) & 0x80000000));
    }
    FINISH;
}
KERNEL grid_wrapping(word *count, float *x)
{
    LEADER { count_round(count, BLOCKS - 1); while (*(flag *)count); }
    FINISH;
}
KERNEL grid_next_multiple(word *count, float *x)
{
    LEADER { word all = (add(count, 1) / BLOCKS + 1) * BLOCKS; while (acquire(count) < all); }
    FINISH;
}
KERNEL grid_last_releases(word *count, flag *generation, float *x)
{
    WORK;
    LEADER {
        word old = *generation;
        if (add(count, 1) == BLOCKS - 1) { *count = 0; fence(); *generation = old + 1; }
        else while (*generation == old);
    }
    FINISH;
}
KERNEL grid_swap_alike(word *count, float *x)
{
    LEADER { add(count, 1); while (swap(count, BLOCKS, BLOCKS) != BLOCKS); }
    FINISH;
}
KERNEL grid_all_threads_poll(word *count, float *x)
{
    WORK;
    LEADER add(count, 1);
    while (*(flag *)count < BLOCKS);
    FINISH;
}
KERNEL grid_with_a_deadline(word *count, float *x)
{
    LEADER {
        add(count, 1);
        for (long long start = ticks(); acquire(count) < BLOCKS && ticks() - start < 1000000;);
    }
    FINISH;
}
KERNEL grid_in_a_callee(word *count, float *x) { WORK; meet(count, BLOCKS); FINISH; }

// Waits that look like one, and need less than the whole grid

KERNEL poll_in_block_zero(word *count, float *x)
{
    LEADER { add(count, 1); if (BLOCK == 0) while (acquire(count) < BLOCKS); }
    FINISH;
}
KERNEL poll_in_the_first_arrival(word *count, float *x)
{
    LEADER if (add(count, 1) == 0) while (acquire(count) < BLOCKS);
    FINISH;
}
KERNEL poll_in_the_last_arrival(word *count, float *x)
{
    volatile SHARED word last, other;
    LEADER last = add(count, 1) == BLOCKS - 1;
    other = THREAD;
    sync_block();
    if (last) while (acquire(count) < BLOCKS);
}
KERNEL poll_while_in_block_zero(word *count, float *x)
{
    LEADER { count_round(count, BLOCKS - 1); while ((*(flag *)count != 0) & (BLOCK == 0)); }
    FINISH;
}
KERNEL poll_after_the_others_left(word *count, float *x)
{
    LEADER add(count, 1);
    if (BLOCK != BLOCKS - 1) return;
    LEADER while (acquire(count) < BLOCKS);
    FINISH;
}
KERNEL poll_for_a_row(word *counts, float *x)
{
    LEADER { add(counts + ROW, 1); while (acquire(counts + ROW) < BLOCKS); }
    FINISH;
}
KERNEL poll_for_a_group(word *count, float *x, word group) { meet(count, group); FINISH; }
KERNEL poll_for_half(word *count, float *x) { meet(count, BLOCKS / 2); FINISH; }
KERNEL poll_for_at_most(word *count, float *x, word most) { meet(count, BLOCKS < most ? BLOCKS : most); FINISH; }
KERNEL poll_for_all_but_some(word *count, float *x, word late) { meet(count, BLOCKS - late); FINISH; }
KERNEL poll_another_counter(word *counts, float *x)
{
    LEADER { add(counts, 1); while (acquire(counts + 1) < BLOCKS); }
    FINISH;
}
KERNEL poll_for_the_last_launch(word *count, float *x)
{
    LEADER while (acquire(count) < BLOCKS);
    FINISH;
    LEADER add(count, 1);
}
KERNEL poll_for_a_turn(word *turn, float *x, word round)
{
    LEADER { add(turn, 1); while (acquire(turn) < round * BLOCKS + BLOCK); }
    FINISH;
}
KERNEL poll_look_back(flag *sums)
{
    LEADER { word sum = 1; if (BLOCK) while (!(sum = sums[BLOCK - 1])); sums[BLOCK] = sum + 1; }
}

// Other waits

KERNEL poll_volatile(flag *count) { while (*count < 304); }
KERNEL poll_acquire(word *count, word all) { while (acquire(count) < all) nap(); }
KERNEL poll_float(volatile double *value) { while (value[THREAD] < 0.5); }
KERNEL poll_byte(volatile char *flags) { while (!flags[BLOCK - 1]); }
KERNEL poll_past_a_fence(word *flags) { while (!flags[THREAD]) fence(); }
KERNEL poll_streaming(word *ready) { while (!load_streaming(ready + THREAD)) nap(); }
KERNEL poll_add_zero(word *flags) { while (!add(flags + THREAD, 0)); }
KERNEL poll_or_zero(unsigned long long *flags) { while (!set_bits(flags + THREAD, 0)); }
KERNEL poll_maximum(int *flags) { while (maximum(flags + THREAD, -1) < 5); }
KERNEL poll_exchange(word *signals) { while (!exchange(signals + THREAD, 0)); }
KERNEL poll_swap_alike(word *count, word all) { while (swap(count, all, all) != all); }
KERNEL poll_swap_zeros(word *count) { while (swap(count, 0, 0) < 7); }
KERNEL poll_take_signal(word *signals) { while (swap(signals + THREAD, 1, 0) != 1); }
// As CUTLASS's wait_eq_reset.
KERNEL poll_take_token(word *tokens, word epoch) { while (swap(tokens + BLOCK, epoch, 0) != epoch); }
// As PyTorch's put_signal. It looks like a lock, but another GPU takes the signal away.
KERNEL poll_put_signal(word *signals, float *x) { while (swap(signals + THREAD, 0, 1)); FINISH; }
KERNEL poll_by_warp_vote(flag *flags) { while (any_lane(flags[THREAD] == 0)); }
KERNEL poll_in_a_callee(word *ready) { spin_later(ready); }
KERNEL poll_through_a_result(flag *ready) { while (!peek(ready)); }
KERNEL poll_through_two_calls(flag *flags) { while (!both_set(flags + 2 * THREAD)); }
KERNEL poll_through_an_argument(flag *ready, word epoch) { while (!is_ready(*ready, epoch)); }
KERNEL poll_through_a_pointer(flag *ready) { for (word value = 0; !value;) peek_into(ready, &value); }
KERNEL poll_with_timeout(flag *ready)
{
    for (long long start = ticks(); !ready[THREAD];) if (ticks() - start > 1000000) trap();
}
KERNEL poll_with_attempts(flag *ready, word *late)
{
    word attempts = 0;
    while (!ready[THREAD] && ++attempts < 1000000);
    *late = attempts;
}
KERNEL poll_and_report(flag *ready, flag *alive, word *spins)
{
    for (word i = 0; !*ready; i++) { *alive = i; add(spins, 1); }
}
KERNEL poll_through_shared_memory(flag *ready)
{
    volatile SHARED int seen;
    do { sync_block(); LEADER seen = *ready; sync_block(); } while (!seen);
}
KERNEL poll_through_a_shared_count(flag *flags)
{
    SHARED word missing;
    do {
        sync_block();
        LEADER missing = 0;
        sync_block();
        if (!flags[THREAD]) add(&missing, 1);
        sync_block();
    } while (missing);
}
KERNEL poll_each_peer(flag **flags, float *x, int peers)
{
    for (int i = 0; i < peers; i++) { while (flags[i][THREAD] != 1); x[i] += 1; }
}
KERNEL poll_with_a_stride(flag *ready, long maybe_zero)
{
    for (ready += THREAD; !*ready;) ready += maybe_zero;
}
// As Mirage's scheduler.
KERNEL poll_queues_in_turn(flag *queues, int count, int *found)
{
    int i = 0;
    while (!queues[i]) i = i == count - 1 ? 0 : i + 1;
    *found = i;
}
KERNEL poll_ring(flag *slots, word count, word *found)
{
    word i = THREAD;
    while (!slots[i % count]) i++;
    *found = i;
}
KERNEL poll_until_all_are_set(flag *flags, int count)
{
    for (bool all = false; !all;) { all = true; for (int i = 0; i < count; i++) all &= flags[i] != 0; }
}
KERNEL poll_until_none_is_clear(flag *flags, int count)
{
    for (int i = 0; i < count;) for (i = 0; i < count && flags[i];) i++;
}
KERNEL poll_and_advance(flag *flags, int count) { for (int i = 0; i < count;) i += flags[i] != 0; }
// As FlashInfer's Lamport all-reduce. A branch on the loaded value chooses the loop's flag.
INLINED bool is_pending(word value) { if ((value & 0xffff) == 0x8000) return true; return value >> 16 == 0x8000; }
KERNEL poll_sentinels(flag *in, word *out)
{
    word values[4];
    for (bool done = false; !done;) {
        done = true;
        for (int i = 0; i < 4; i++) values[i] = in[i * 4096 + THREAD];
        for (int i = 0; i < 4; i++) if (is_pending(values[i])) { done = false; break; }
    }
    out[THREAD] = values[0] + values[1] + values[2] + values[3];
}
KERNEL poll_for_work(flag *tail, const int *tasks, float *x, word total)
{
    for (word head = 0; head < total;) if (head < *tail) x[tasks[head++] + THREAD] *= 2;
}
KERNEL poll_for_ever(flag *mailbox, float *x) { for (;;) if (*mailbox) { x[THREAD] *= 2; *mailbox = 0; } }
KERNEL poll_in_a_switch(flag *ready, float *x, int role)
{
    switch (role) {
    case 0: x[0] *= 3; break;
    case 1: x[5] = square(x[6]); break;
    case 2: while (!*ready); break;
    case 3: x[THREAD] += 7; break;
    case 4: x[9] -= x[2]; break;
    case 5: x[BLOCK] = 1; break;
    }
}
KERNEL poll_semaphore(word *units)
{
    for (word seen; !(seen = acquire(units)) || swap(units, seen, seen - 1) != seen;);
}

// No waits

KERNEL none_plain(float *x) { x[THREAD] *= 2; }
KERNEL none_callee(float *x) { x[THREAD] = square(x[0]); }
KERNEL none_grid_size(float *x) { x[THREAD] *= BLOCKS; }
KERNEL none_two_calls(flag *values, word *sum) { *sum = peek(values) + peek(values + 1); }
// Whoever holds a lock is running.
KERNEL none_mutex(float *x, word *mutex) { while (swap(mutex, 0, 1)); x[0] += 1; fence(); exchange(mutex, 0); }
KERNEL none_mutex_with_naps(float *x, word *mutexes)
{
    while (exchange(mutexes + BLOCK % 8, 1)) nap();
    x[0] += 1;
    fence();
    *(flag *)(mutexes + BLOCK % 8) = 0;
}
KERNEL none_mutex_tested_first(float *x, word *mutex)
{
    do while (*(flag *)mutex); while (swap(mutex, 0, 1));
    x[0] += 1;
    exchange(mutex, 0);
}
KERNEL none_mutex_in_callees(float *x, word *mutex) { lock(mutex); x[0] += 1; unlock(mutex); }
KERNEL none_atomic_product(word *x, word *product)
{
    for (word seen = 0, old = 1; seen != old;) { seen = *(flag *)product; old = swap(product, seen, seen * x[THREAD]); }
}
KERNEL none_hash_insert(word *keys, word mask)
{
    for (word i = THREAD * 77 & mask; swap(keys + i, ~0u, THREAD) != ~0u;) i = (i + 1) & mask;
}
KERNEL none_last_block(volatile float *parts, float *x, word *count)
{
    if (count_round(count, BLOCKS) == BLOCKS - 1) for (word i = 0; i < BLOCKS; i++) x[0] += parts[i];
}
KERNEL none_work_queue(float *x, word *next, word count) { for (word i; (i = add(next, 1)) < count;) x[i] *= 2; }
KERNEL none_search(flag *keys, word *found) { word i = THREAD; while (keys[i] != 7) i++; *found = i; }
KERNEL none_length(const char *text, word *length) { word i = THREAD; while (text[i]) i++; *length = i; }
KERNEL none_linked_list(volatile int *parents, int *root)
{
    int i = THREAD;
    while (parents[i] >= 0) i = parents[i];
    *root = i;
}
KERNEL none_counted_samples(volatile float *values, float *x, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++) if (values[THREAD] > 0) sum += x[i];
    x[THREAD] = sum;
}
KERNEL none_passes(const int *starts, float *x, int end)
{
    SHARED int next;
    for (int at = *starts; at < end; at = next) { sync_block(); LEADER next = starts[at % 7]; x[at] = 1; sync_block(); }
}
KERNEL none_delay(float *x, long long delay) { for (long long start = ticks(); ticks() - start < delay;) nap(); x[0] = 1; }
KERNEL none_spin_in_the_block(float *x)
{
    volatile SHARED int ready;
    LEADER ready = 1;
    while (!ready);
    x[0] = 1;
}
// On AMD, a mask hides that the lanes which skip the count also leave the loop.
#ifdef __NVCC__
KERNEL none_bounded_search(flag *key, word *end, long stride)
{
    for (key += THREAD; key < end && *key != 7;) key += stride;
    *key = 0;
}
KERNEL none_early_stop(flag *stop, float *x, int count) { for (int i = THREAD; i < count && !*stop; i += 256) x[i] *= 2; }
#endif
// clang-format on
