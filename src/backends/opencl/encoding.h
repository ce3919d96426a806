/* How OpenCL maps onto a recording's operations: what the recorder writes and the replay back end
 * reads. Tapes store everything here, so only add.
 *
 * Devices    GT_OP_DEVICE has the api GT_CL_API, CL_DEVICE_NAME as its name and CL_PLATFORM_NAME as
 *            its architecture. A sub-device is recorded as its root. Contexts do not appear: a
 *            replay makes one for all the devices of a platform.
 * Queues     Each is a GT_OP_STREAM without flags, replayed in order even if it was not. A wait
 *            list becomes GT_OP_WAIT_EVENTs on earlier GT_OP_RECORD_EVENTs; waits within one
 *            queue may be left out. User events do not appear, so work that one holds back is
 *            written once its data is known. Replayed read-backs always wait.
 * Programs   One GT_OP_CODE for each device and each build, with one of the formats below and the
 *            build options. Source that includes files, and IL with specialization constants, is
 *            recorded as its binary.
 * Buffers    GT_MEMORY_DEVICE at an address from gt_cl_next_address, whatever their flags. Initial
 *            content is an upload, a map is a read-back, and the unmap of a writable map is an
 *            upload. A sub-buffer is only a range of its parent. Where no queue is at hand, as in
 *            clCreateBuffer, the stream is GT_STREAM_HOST.
 * Images     GT_MEMORY_IMAGE at such an address, with a struct gt_cl_image as the tail. A region is
 *            a box in the packed image: its address is that of its first pixel, its pitches are
 *            the packed image's, and its width is in bytes. The layers of a 1D array are rows, and
 *            those of a 2D array are slices. The buffer in a copy to or from an image has packed
 *            pitches. The pattern of an image's fill is the 16-byte colour as it was passed.
 * SVM        GT_MEMORY_SHARED at its real address. What the host writes there outside any call is
 *            an upload on GT_STREAM_HOST.
 * Arguments  Every argument of every launch, in order. A buffer, sub-buffer or image is
 *            GT_ARGUMENT_BUFFER (address 0 for NULL), SVM is GT_ARGUMENT_POINTER, __local is
 *            GT_ARGUMENT_LOCAL, and the objects below are GT_ARGUMENT_OBJECT. All but
 *            GT_ARGUMENT_VALUE hold uint64_t words. clSetKernelExecInfo is left out: a replay
 *            lets every kernel reach all SVM. clEnqueueTask is a launch of one work-item. */
#ifndef GT_BACKENDS_OPENCL_ENCODING_H
#define GT_BACKENDS_OPENCL_ENCODING_H

#include "tape/operation.h"

#define GT_CL_API "opencl"

/* The formats of GT_OP_CODE. */
#define GT_CL_CODE_SOURCE "source" /* The strings, joined. */
#define GT_CL_CODE_BINARY "binary"
#define GT_CL_CODE_IL "il"
#define GT_CL_CODE_BUILT_IN "built-in" /* The kernels' names, as they were passed. */
#define GT_CL_CODE_LINKED "linked"     /* Parts; the options are those of clLinkProgram. */

/* A linked program is a list in the form of arguments, each a GT_ARGUMENT_ATTRIBUTE with one of
 * these keys. A library is replaced by its own parts. Texts include their NUL. */
enum gt_cl_part {
	GT_CL_PART_OPTIONS,	/* Text: of clCompileProgram, for the next unit only. */
	GT_CL_PART_HEADER_NAME, /* Text: of the header that follows. */
	GT_CL_PART_HEADER,	/* Text: for the next unit only. */
	GT_CL_PART_SOURCE,	/* Text: a unit to compile. */
	GT_CL_PART_IL,		/* A unit to compile. */
	GT_CL_PART_OBJECT,	/* A unit: the binary of a compiled object or of a library. */
};

/* The address for the buffer or image after this one; the first is GT_ADDRESS_INVENTED. None is
 * used twice, and the 4 GiB between them are room for padding and guard bytes. */
static inline uint64_t gt_cl_next_address(uint64_t address, uint64_t size)
{
	return ((address + size) | UINT32_MAX) + 1 + (UINT64_C(1) << 32);
}

struct gt_cl_image {
	uint32_t channel_order, channel_type; /* cl_image_format */
	uint32_t type;			      /* cl_mem_object_type */
	uint32_t pixel_size;
	uint64_t width;	    /* In pixels. */
	uint64_t rows;	    /* The height, the layers of a 1D array, or 1. */
	uint64_t slices;    /* The depth, the layers of a 2D array, or 1. */
	uint64_t row_pitch; /* Only of GT_CL_OBJECT_VIEW; 0 when its rows are packed. */
};

/* The kinds of GT_OP_OBJECT. */
#define GT_CL_OBJECT_SAMPLER "sampler" /* The tail is a struct gt_cl_sampler. */
#define GT_CL_OBJECT_PIPE "pipe"       /* The tail is a struct gt_cl_pipe. */
/* An image made from the buffer at `address`, with a struct gt_cl_image as the tail. Its transfers
 * and copies are recorded as those of the buffer, and so is a fill, with a pixel as the pattern. */
#define GT_CL_OBJECT_VIEW "view"

struct gt_cl_sampler {
	uint32_t normalized_coordinates, addressing_mode, filter_mode;
};

struct gt_cl_pipe {
	uint32_t packet_size, max_packets;
};

#endif
