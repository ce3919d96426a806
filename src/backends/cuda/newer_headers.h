/* Functions that CUDA 13.0's headers lack, up to 13.2, for the generator to use where the installed
 * headers do not declare them. It is never compiled. Types that came with them are given as what
 * they are in the ABI. */
#include "headers.h"

#define WITH_PER_THREAD_VARIANT(name, ...)                                                         \
	CUresult name(__VA_ARGS__);                                                                \
	CUresult name##_ptsz(__VA_ARGS__)

CUresult cuFuncGetParamCount(CUfunction func, size_t *paramCount);
CUresult cuKernelGetParamCount(CUkernel kernel, size_t *paramCount);

WITH_PER_THREAD_VARIANT(cuMemcpyWithAttributesAsync, CUdeviceptr dst, CUdeviceptr src, size_t size,
			CUmemcpyAttributes *attr, CUstream hStream);
WITH_PER_THREAD_VARIANT(cuMemcpy3DWithAttributesAsync, CUDA_MEMCPY3D_BATCH_OP *op,
			unsigned long long flags, CUstream hStream);
WITH_PER_THREAD_VARIANT(cuLaunchHostFunc_v2, CUstream hStream, CUhostFn fn, void *userData,
			unsigned syncMode);
WITH_PER_THREAD_VARIANT(cuStreamBeginCaptureToCig, CUstream hStream, void *streamCigCaptureParams);
WITH_PER_THREAD_VARIANT(cuStreamEndCaptureToCig, CUstream hStream);
WITH_PER_THREAD_VARIANT(cuStreamGetDevResource, CUstream hStream, CUdevResource *resource,
			CUdevResourceType type);
CUresult cuDevSmResourceSplit(CUdevResource *result, unsigned nbGroups, const CUdevResource *input,
			      CUdevResource *remainder, unsigned flags, void *groupParams);

CUresult cuGraphGetId(CUgraph hGraph, unsigned *graphId);
CUresult cuGraphExecGetId(CUgraphExec hGraphExec, unsigned *graphId);
CUresult cuGraphNodeGetContainingGraph(CUgraphNode hNode, CUgraph *phGraph);
CUresult cuGraphNodeGetLocalId(CUgraphNode hNode, unsigned *nodeId);
CUresult cuGraphNodeGetToolsId(CUgraphNode hNode, unsigned long long *toolsNodeId);
CUresult cuGraphNodeGetParams(CUgraphNode hNode, CUgraphNodeParams *nodeParams);

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle mcHandle, CUdevice dev, size_t mcOffset,
			       CUmemGenericAllocationHandle memHandle, size_t memOffset,
			       size_t size, unsigned long long flags);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle mcHandle, CUdevice dev,
				size_t mcOffset, CUdeviceptr memptr, size_t size,
				unsigned long long flags);

CUresult cuCoredumpRegisterStartCallback(void *callback, void *userData, void **callbackOut);
CUresult cuCoredumpRegisterCompleteCallback(void *callback, void *userData, void **callbackOut);
CUresult cuCoredumpDeregisterStartCallback(void *callback);
CUresult cuCoredumpDeregisterCompleteCallback(void *callback);
