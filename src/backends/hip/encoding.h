/* How HIP maps onto the operations of a recording. Tapes hold these forms, so only add.
 *
 * Devices    The architecture is the target with its features, such as gfx90a:sramecc+:xnack-.
 * Code       A code object or a bundle, plain or compressed, told apart by content. The format and
 *            the options are empty.
 * Memory     Pinned memory is recorded at the address that kernels use for it.
 * Launches   One argument for each parameter in the code object's metadata: GT_ARGUMENT_POINTER
 *            for a global buffer, otherwise GT_ARGUMENT_VALUE. `grid` counts blocks, unless
 *            `dimensions` is not 0: it then counts work-items, and the last block may be partial.
 * Waits      The `condition` of GT_OP_WAIT_VALUE is HIP's flag, and its mask has every bit. */
#ifndef GT_BACKENDS_HIP_ENCODING_H
#define GT_BACKENDS_HIP_ENCODING_H

#define GT_HIP_API "hip"
/* A setting whose key is a hipLimit_t. */
#define GT_HIP_LIMIT "limit"
/* The key of a GT_ARGUMENT_VALUE that is the kernel's whole argument buffer. */
#define GT_HIP_PACKED_ARGUMENTS 1
/* The key of a launch's empty GT_ARGUMENT_ATTRIBUTE. */
#define GT_HIP_COOPERATIVE 1

#endif
