"""OpenCL 3.0, with the deprecated calls and OpenGL sharing."""

from description import Description

API = Description(
    name="opencl",
    header="backends/opencl/headers.h",
    library="libOpenCL",
    functions=r"cl[A-Z]\w+",
    status_type="cl_int",
    status_no_library="CL_INVALID_PLATFORM",
    status_macros=r"CL_SUCCESS=0 | CL_(?!BUILD_(NONE|ERROR|IN_PROGRESS)|DBL_|FLT_|\w+_MIN=)\w+=-\d+",
    status_parameter="errcode_ret",
    not_outputs=r"\w+\.(platforms|devices|out_devices|kernels|binary_status|svm_pointers)",
    trivial=r"clGet(Platform|Device|Context|CommandQueue|MemObject|Image|Event|EventProfiling)Info",
    launches=r"clEnqueue(?!Marker|Barrier|WaitForEvents)\w+",
    waits=r"clFinish | clWaitForEvents",
    inert=r"clGet\w+ | clFlush | clUnload\w*Compiler | clRetain\w+ | clSet\w+DestructorCallback",
)
