/* Reads the kernels of NVIDIA's graphs at instantiation, and counts them at each launch. */
#include <pthread.h>
#include <stdlib.h>

#include "client/run/nvidia.h"

#define MOST_BRANCHES 16 /* that are told apart exactly; beyond them each node is a branch */
#define DEEPEST_CHILD 16

/* Types of node. */
enum {
    KERNEL_NODE = 0,
    CHILD_NODE = 4,
    CONDITIONAL_NODE = 13,
};

/* The first version of this struct ends before `kernel`, and always has a function. */
struct parameters {
    uintptr_t function;
    uint32_t grid[3], block[3], smem;
    void *arguments, *extra;
    uintptr_t kernel, context;
};

struct any_parameters {
    int type, reserved[3];
    union {
        struct parameters kernel;
        uintptr_t child;
    };
};

/* A kernel's node, or one whose kernels the driver does not show. */
struct node {
    uintptr_t handle;
    uintptr_t top; /* the node of the outermost graph that holds it */
    bool disabled, hidden;
    struct run_request request;
    struct run_shape shape;
};

struct run {
    uint32_t launch;
    uint32_t times;
};

/* An executable graph. */
struct graph {
    pthread_mutex_t lock;
    struct proto_buffer nodes;
    /* What a launch on `stream` amounts to. A stream of 0 means that this is yet to be found. */
    uint32_t stream, hidden;
    struct set runs;
};

struct entry {
    uintptr_t handle;
    struct graph *graph;
};

/* For each branch, how many of its nodes have ended when this node does. */
struct progress {
    uintptr_t handle;
    uint32_t ended[MOST_BRANCHES];
};

static struct set graphs = {.item_size = sizeof(struct entry), .key_size = sizeof(uintptr_t)};

/* Reading a graph */

static void set_parameters(struct node *node, const struct parameters *given)
{
    uint32_t branch = node->shape.branch;

    node->request.code = given->function ? given->function : given->kernel;
    node->request.smem = given->smem;
    memcpy(node->request.grid, given->grid, sizeof given->grid);
    memcpy(node->request.block, given->block, sizeof given->block);
    /* A node that only gets new parameters keeps its carve-out. */
    if (!node->shape.kernel && node->request.carveout == 0 &&
        !cuda_asked_for_no_carveout(node->handle, &node->request))
        node->request.carveout = -1;
    node->shape = cuda_describe(&node->request);
    node->shape.branch = branch;
}

static bool read_kernel(struct node *node)
{
    static const uint32_t attributes[] = {CUDA_COOPERATIVE, CUDA_CLUSTER, CUDA_CARVEOUT};
    struct parameters given = {0};

    if (!CUDA_ASK(cuGraphKernelNodeGetParams_v2, node->handle, &given) &&
        !CUDA_ASK(cuGraphKernelNodeGetParams, node->handle, &given))
        return false;
    node->request.context = given.context ? given.context : cuda_current_context();
    node->request.carveout = -1;
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        union cuda_value value = {0};

        if (CUDA_ASK(cuGraphKernelNodeGetAttribute, node->handle, attributes[i], &value))
            cuda_apply_attribute(&node->request, attributes[i], &value);
    }
    set_parameters(node, &given);
    return true;
}

/*
 * Puts a node on the first branch whose nodes all end before it starts. So nodes of one branch
 * never run side by side, as with a stream. `lengths` counts each branch's nodes so far.
 */
static uint32_t choose_branch(struct set *placed, uint32_t lengths[MOST_BRANCHES], uintptr_t handle)
{
    struct progress own = {.handle = handle};
    uintptr_t before[64];
    uint64_t edges[COUNT_OF(before)];
    size_t count = COUNT_OF(before);
    uint32_t branch = 0;

    if (!CUDA_ASK(cuGraphNodeGetDependencies_v2, handle, before, edges, &count) &&
        !CUDA_ASK(cuGraphNodeGetDependencies, handle, before, &count))
        count = 0;
    for (size_t i = 0; i < count && i < COUNT_OF(before); i++) {
        const struct progress *earlier = set_find(placed, &before[i]);

        for (size_t j = 0; earlier && j < MOST_BRANCHES; j++)
            own.ended[j] = earlier->ended[j] > own.ended[j] ? earlier->ended[j] : own.ended[j];
    }
    while (branch < MOST_BRANCHES && own.ended[branch] < lengths[branch])
        branch++;
    if (branch < MOST_BRANCHES)
        own.ended[branch] = ++lengths[branch];
    set_add(placed, &own);
    return branch < MOST_BRANCHES ? branch : (uint32_t)placed->count + MOST_BRANCHES;
}

/* `holder` is the node that the graph is the child of, or all zeros. */
static void read_graph(struct proto_buffer *nodes, uintptr_t graph, struct node holder, int depth)
{
    SCOPED_SET placed = SET_OF(struct progress, ended);
    uint32_t lengths[MOST_BRANCHES] = {0};
    size_t count = 0;
    SCOPED_FREE uintptr_t *handles =
        depth < DEEPEST_CHILD && CUDA_ASK(cuGraphGetNodes, graph, NULL, &count)
            ? calloc(count + 1, sizeof *handles)
            : NULL;

    if (!handles || (count && !CUDA_ASK(cuGraphGetNodes, graph, handles, &count))) {
        array_add(nodes, &(struct node){.top = holder.top, .hidden = true}, sizeof holder);
        count = 0;
    }
    for (size_t i = 0; i < count; i++) {
        struct node node = {.handle = handles[i], .top = holder.top ? holder.top : handles[i]};
        uint32_t branch = choose_branch(&placed, lengths, node.handle);
        uintptr_t child = 0;
        int type;

        /* A child's first branch goes on with its holder's, and the others get numbers apart. */
        node.shape.branch = holder.shape.branch + (branch << (depth ? 8 + 8 * (depth > 1) : 0));
        if (!CUDA_ASK(cuGraphNodeGetType, node.handle, &type))
            type = CONDITIONAL_NODE;
        if (type == CHILD_NODE && CUDA_ASK(cuGraphChildGraphNodeGetGraph, node.handle, &child)) {
            read_graph(nodes, child, node, depth + 1);
        } else if (type == KERNEL_NODE || type == CHILD_NODE || type == CONDITIONAL_NODE) {
            node.hidden = type != KERNEL_NODE || !read_kernel(&node);
            array_add(nodes, &node, sizeof node);
        }
    }
}

/* The table of executable graphs */

/* The graph with its lock taken, or NULL. */
static struct graph *take_graph(uintptr_t handle)
{
    struct run_request request = {.code = handle};
    uintptr_t graph;

    if (!run_recall(&request, &graph)) {
        run_lock();
        const struct entry *entry = set_find(&graphs, &handle);
        graph = entry ? (uintptr_t)entry->graph : 0;
        run_unlock();
        if (!graph)
            return NULL;
        run_remember(&request, graph);
    }
    pthread_mutex_lock(&((struct graph *)graph)->lock);
    return (struct graph *)graph;
}

static void remove_graph(uintptr_t handle)
{
    run_lock();
    const struct entry *entry = set_find(&graphs, &handle);
    struct graph *graph = entry ? entry->graph : NULL;
    set_remove(&graphs, &handle);
    run_unlock();
    if (!graph)
        return;
    run_forget();
    proto_buffer_free(&graph->nodes);
    set_free(&graph->runs);
    free(graph);
}

/* cuGraphInstantiate(&executable, graph, ...) */
void cuda_instantiate(const uintptr_t *words)
{
    struct entry entry = {*(uintptr_t *)words[0], malloc(sizeof *entry.graph)};
    remove_graph(entry.handle);
    if (!entry.graph)
        return;
    *entry.graph =
        (struct graph){.lock = PTHREAD_MUTEX_INITIALIZER, .runs = SET_OF(struct run, times)};
    read_graph(&entry.graph->nodes, words[1], (struct node){0}, 0);
    run_lock();
    bool added = set_add(&graphs, &entry);
    run_unlock();
    if (!added) {
        proto_buffer_free(&entry.graph->nodes);
        free(entry.graph);
    }
}

void cuda_destroy_graph(const uintptr_t *words)
{
    remove_graph(words[0]);
}

/* Changes. Each of these calls has the executable graph first. */

/* Unlocks a graph that was taken for a change, or nothing. Its runs must then be found anew. */
static void end_change(struct graph **graph)
{
    if (!*graph)
        return;
    (*graph)->stream = 0;
    pthread_mutex_unlock(&(*graph)->lock);
}

/* A change that cannot be followed makes the graph count as partly hidden. */
static void hide(struct proto_buffer *nodes)
{
    ARRAY_EACH (struct node, node, *nodes) {
        if (node->hidden)
            return;
    }
    array_add(nodes, &(struct node){.hidden = true}, sizeof(struct node));
}

/*
 * The driver demands the same topology of the new graph, and later calls still name the first
 * graph's nodes. `top` is the child's node that is replaced, or 0 for the whole.
 */
static void replace(uintptr_t executable, uintptr_t source, uintptr_t top)
{
    SCOPED(end_change) struct graph *graph = take_graph(executable);
    SCOPED_BUFFER fresh = {0};
    size_t used = 0;

    if (!graph)
        return;
    read_graph(&fresh, source, (struct node){.top = top}, top != 0);
    ARRAY_EACH (struct node, node, graph->nodes) {
        if ((top && node->top != top) || !node->handle || used++ >= ARRAY_COUNT(struct node, fresh))
            continue;
        struct node *next = &ARRAY_ITEMS(struct node, fresh)[used - 1];

        next->shape.branch = node->shape.branch;
        *node = (struct node){node->handle, node->top,     node->disabled,
                              next->hidden, next->request, next->shape};
    }
    if (used != ARRAY_COUNT(struct node, fresh) || fresh.state != PROTO_BUFFER_OK)
        hide(&graph->nodes);
}

static void set_kernel(uintptr_t executable, uintptr_t handle, const struct parameters *given)
{
    SCOPED(end_change) struct graph *graph = take_graph(executable);

    if (!graph)
        return;
    ARRAY_EACH (struct node, node, graph->nodes) {
        if (node->handle == handle) {
            set_parameters(node, given);
            return;
        }
    }
    hide(&graph->nodes);
}

void cuda_update_graph(const uintptr_t *words)
{
    replace(words[0], words[1], 0);
}

void cuda_set_kernel_node(const uintptr_t *words)
{
    set_kernel(words[0], words[1], (const struct parameters *)words[2]);
}

void cuda_set_child_node(const uintptr_t *words)
{
    replace(words[0], words[2], words[1]);
}

void cuda_set_node(const uintptr_t *words)
{
    const struct any_parameters *given = (const struct any_parameters *)words[2];

    if (given->type == KERNEL_NODE)
        set_kernel(words[0], words[1], &given->kernel);
    else if (given->type == CHILD_NODE)
        replace(words[0], given->child, words[1]);
}

void cuda_enable_node(const uintptr_t *words)
{
    SCOPED(end_change) struct graph *graph = take_graph(words[0]);

    if (!graph)
        return;
    ARRAY_EACH (struct node, node, graph->nodes) {
        if (node->handle == words[1])
            node->disabled = !(uint32_t)words[2];
    }
}

/* Launches */

static void find_runs(struct graph *graph, uint32_t stream)
{
    set_free(&graph->runs);
    graph->stream = stream;
    graph->hidden = graph->nodes.state != PROTO_BUFFER_OK;
    ARRAY_EACH (struct node, node, graph->nodes) {
        if (node->disabled)
            continue;
        node->shape.stream = stream;
        struct run *run =
            node->hidden ? NULL
                         : set_add(&graph->runs, &(struct run){run_note_launch(&node->shape), 0});
        if (run)
            run->times++;
        else
            graph->hidden++;
    }
}

static void count_graph(uintptr_t handle, uint32_t stream, int64_t times, uint64_t position)
{
    struct graph *graph = take_graph(handle);

    if (!graph) {
        run_notes->lost[RUN_LOST_IN_GRAPH] += (uint64_t)times;
        return;
    }
    if (!stream || graph->stream != stream)
        find_runs(graph, stream);
    ARRAY_EACH (struct run, run, graph->runs.items)
        run_count(run->launch, times * run->times, position);
    if (graph->hidden)
        run_notes->lost[RUN_LOST_IN_GRAPH] += (uint64_t)(times * graph->hidden);
    pthread_mutex_unlock(&graph->lock);
}

/* cuGraphLaunch(executable, stream) */
int cuda_launch_graph(const struct cuda_call *call)
{
    uintptr_t handle = cuda_stream_handle(call, call->words[1]);

    if (cuda_is_capturing(handle))
        return cuda_forward(call);
    uint32_t row = cuda_stream(handle);
    struct run_stream *stream = &run_notes->streams[row];

    count_graph(call->words[0], row, 1, ++stream->begun);
    int status = cuda_forward(call);
    if (status != 0)
        count_graph(call->words[0], row, -1, 0);
    stream->returned++;
    return status;
}
