"""OpenCL 3.0, with the deprecated calls and the extensions that a loader exports or that became core.

Other extensions are left alone, because some change their parameters between drivers' versions.
"""

from description import Description

API = Description(
    name="opencl",
    header="backends/opencl/headers.h",
    prefix="cl",
    library="libOpenCL",
    functions=r"""
        cl[A-Z]\w*([a-z]|[23]D|IL|IDs) | cl\w+(GLsync|EGL[A-Z]\w+)KHR | cl(CreateSubDevices|(Retain|Release)Device)EXT
        | cl(GetGLContextInfo|GetKernelSubGroupInfo|CreateCommandQueueWithProperties|CreateProgramWithIL)KHR
    """,
    status_type="cl_int",
    status_no_library="CL_INVALID_PLATFORM",
    status_macros=r"CL_SUCCESS=0 | CL_(?!BUILD_(NONE|ERROR|IN_PROGRESS)|DBL_|FLT_|\w+_MIN=)\w+=-\d+",
    status_parameter="errcode_ret",
    not_outputs=r"\w+\.(platforms|devices|out_devices|kernels|binary_status|svm_pointers)",
    trivial=r"clGet(Platform|Device|Context|CommandQueue|MemObject|Image|Event|EventProfiling)Info",
    launches=r"clEnqueue(?!Marker|Barrier|WaitForEvents)\w+",
    waits=r"clFinish | clWaitForEvents",
    inert=r"""
        clGet\w+ | clFlush | clUnload\w*Compiler | clSet\w+(Destructor|Release)Callback | clSetCommandQueueProperty
        | cl(Create|Retain|Release)(Context|ContextFromType|SubDevices|Device|Event)(EXT)?
    """,
)
