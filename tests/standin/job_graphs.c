/* The graphs of the stand-in for jobs. An executable graph is the graph itself, and updates only
 * succeed. */
#include <stdlib.h>
#include <string.h>

#include "tests/standin/job_driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

CUgraphNode job_add_node(CUgraph graph, CUgraphNodeType type, const CUgraphNode *before,
                         size_t count)
{
    CUgraphNode node = graph->nodes[graph->count++] = calloc(1, sizeof *node);

    node->type = type;
    for (size_t i = 0; i < count; i++)
        if (before[i])
            node->before[node->before_count++] = before[i];
    return node;
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags)
{
    *phGraph = calloc(1, sizeof **phGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode)
{
    CUstream stream = job_stream(hStream, false);

    ENTER();
    stream->last = NULL;
    return cuGraphCreate(&stream->capture, 0);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    *captureStatus = job_stream(hStream, false)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                         : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    CUstream stream = job_stream(hStream, false);

    ENTER();
    *phGraph = stream->capture;
    stream->capture = NULL;
    return stream->spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphAddNode_v2(CUgraphNode *phGraphNode, CUgraph hGraph,
                           const CUgraphNode *dependencies, const CUgraphEdgeData *dependencyData,
                           size_t numDependencies, CUgraphNodeParams *nodeParams)
{
    *phGraphNode = job_add_node(hGraph, nodeParams->type, dependencies, numDependencies);
    if (nodeParams->type == CU_GRAPH_NODE_TYPE_KERNEL)
        memcpy(&(*phGraphNode)->kernel, &nodeParams->kernel, sizeof(CUDA_KERNEL_NODE_PARAMS));
    if (nodeParams->type == CU_GRAPH_NODE_TYPE_GRAPH)
        (*phGraphNode)->child = nodeParams->graph.graph;
    return CUDA_SUCCESS;
}

static int list(const CUgraphNode *nodes, size_t count, CUgraphNode *to, size_t *room)
{
    if (to && *room < count)
        count = *room;
    if (to)
        memcpy((void *)to, (const void *)nodes, count * sizeof(CUgraphNode));
    *room = count;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
    return list(hGraph->nodes, hGraph->count, nodes, numNodes);
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode hNode, CUgraphNode *dependencies,
                                       CUgraphEdgeData *edgeData, size_t *numDependencies)
{
    _Static_assert(sizeof *edgeData == 8, "the watcher has a word for each edge");
    return list(hNode->before, hNode->before_count, dependencies, numDependencies);
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type)
{
    *type = hNode->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    *nodeParams = hNode->kernel;
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
                                       CUkernelNodeAttrValue *value_out)
{
    *value_out = hNode->attributes[attr];
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
                                       const CUkernelNodeAttrValue *value)
{
    hNode->attributes[attr] = *value;
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode hNode, CUgraph *phGraph)
{
    *phGraph = hNode->child;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    ENTER();
    *phGraphExec = (CUgraphExec)hGraph;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *phGraphExec, CUgraph hGraph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS *instantiateParams)
{
    instantiateParams->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return cuGraphInstantiateWithFlags(phGraphExec, hGraph, 0);
}

static void run(CUgraph graph, CUstream stream)
{
    for (size_t i = 0; i < graph->count; i++) {
        const CUDA_KERNEL_NODE_PARAMS *kernel = &graph->nodes[i]->kernel;

        if (graph->nodes[i]->type == CU_GRAPH_NODE_TYPE_KERNEL)
            job_run(kernel->func ? kernel->func : (CUfunction)kernel->kern, stream);
        else if (graph->nodes[i]->child)
            run(graph->nodes[i]->child, stream);
    }
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    ENTER();
    run((CUgraph)hGraphExec, job_stream(hStream, false));
    return CUDA_SUCCESS;
}

#define SUCCEEDS(name, ...)                                                                        \
    CUresult name(CUgraphExec hGraphExec, ##__VA_ARGS__)                                           \
    {                                                                                              \
        ENTER();                                                                                   \
        return CUDA_SUCCESS;                                                                       \
    }
SUCCEEDS(cuGraphExecUpdate_v2, CUgraph hGraph, CUgraphExecUpdateResultInfo *resultInfo)
SUCCEEDS(cuGraphExecKernelNodeSetParams_v2, CUgraphNode hNode,
         const CUDA_KERNEL_NODE_PARAMS *params)
SUCCEEDS(cuGraphExecChildGraphNodeSetParams, CUgraphNode hNode, CUgraph childGraph)
SUCCEEDS(cuGraphExecNodeSetParams, CUgraphNode hNode, CUgraphNodeParams *nodeParams)
SUCCEEDS(cuGraphNodeSetEnabled, CUgraphNode hNode, unsigned isEnabled)
SUCCEEDS(cuGraphExecDestroy)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
