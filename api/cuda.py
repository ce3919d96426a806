"""The CUDA driver API, with every versioned and per-thread variant that the driver exports."""

from description import Description

API = Description(
    name="cuda",
    header="backends/cuda/headers.h",
    supplement="backends/cuda/newer_headers.h",
    prefix="cu",
    library="libcuda.so",
    functions=r"cu[A-Z]\w+",
    status_type="CUresult",
    status_no_library="CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND",
    status_not_ready="CUDA_ERROR_NOT_READY",
    own_stream_suffix="_ptsz|_ptds",
    address_types=r"CUdeviceptr\w* | CUmemGenericAllocationHandle",
    not_outputs=r"""
        \w+\.(kernelParams|extra|\w*[oO]ptions|\w*[oO]ptionValues|attributes|data|dataSizes|dsts|srcs|sizes|dptrs
            |\w+Idxs|nodes|rootNodes|from|to|dependencies|dependentNodes|functions|kernels|resources|capabilities
            |pBorderColor|pCudaDevices)
    """,
    trivial=r"""
        cuCtxGet(Current|Device|Device_v2|Id|ApiVersion|Flags|Limit|StreamPriorityRange) | cuDevicePrimaryCtxGetState
        | cuDeviceGet(Attribute|Count)? | cuDriverGetVersion | cuGetError(Name|String) | cuGetProcAddress(_v2)?
        | cuStream(IsCapturing|GetCaptureInfo(_v\d)?|Get(Ctx|Ctx_v2|GreenCtx|Device|Flags|Id|Priority)|Query)
        | cuEventQuery | cuPointerGetAttributes? | cu(Func|Kernel)Get(Attribute|Name) | cuOccupancy\w+
        | cuTensorMapEncode\w+
    """,
    launches=r"""
        cuLaunch(?!HostFunc)\w* | cuGraphLaunch | cuMem(cpy|set)\w* | cuMemPrefetch\w+ | cuMemBatchDecompressAsync
    """,
    graph_launches="cuGraphLaunch",
    waits=r"cu(Ctx|Stream|Event)Synchronize(_v2)? | cuMemcpy(DtoH|AtoH)(_v2)? | cuMemFree(_v2|Host)?",
    inert=r"""
        cu(?!ExternalMemory|Graphics|Ipc|ArrayGetPlane|MipmappedArrayGetLevel|LibraryGetUnified|ModuleGet(Tex|Surf))
            \w*Get[A-Z_]\w* | cuInit | cuGet\w+ | cuProfiler\w+ | cuLogs\w+ | cuCoredump\w+ | cuLink\w+
        | cuDevice(TotalMem|ComputeCapability|CanAccessPeer|PrimaryCtx|GraphMemTrim|SetGraphMem|SetMemPool
            |(Unr|R)egisterAsync)\w*
        | cuCtx(Create|Attach|PushCurrent|PopCurrent|SetCurrent|SetFlags|SetCacheConfig|SetSharedMemConfig
            |ResetPersistingL2Cache|(En|Dis)ablePeerAccess|FromGreenCtx)\w*
        | cu(Module|Library)Enumerate\w+ | cuFunc(IsLoaded|Load|SetCacheConfig|SetSharedMemConfig)
        | cu(Func|Kernel)Set(Attribute|CacheConfig) | cuTensorMap\w+ | cuPointerSetAttribute
        | cuMem(Address(Reserve|Free)|SetAccess|RetainAllocationHandle|SetMemPool|Advise|Prefetch|Discard)\w*
        | cuMemPool(Create|Destroy|TrimTo|SetAttribute|SetAccess)
        | cuStream(Create\w*|(Set|Copy)Attributes?|AttachMemAsync|UpdateCaptureDependencies\w*)
        | cuEvent(Create|ElapsedTime\w*) | cuThreadExchangeStreamCaptureMode | cuFlushGPUDirectRDMAWrites
        | cuGraph(?!ics|Exec|Launch|Instantiate|NodeSetEnabled)\w+ | cuUserObject\w+
        | cuDevSmResourceSplit\w* | cuDevResourceGenerateDesc | cuGreenCtx(Create|StreamCreate)
    """,
)
