/* What the patcher hands to the runtime. An image holds one module's stubs and names; a rewritten
 * file carries it as a segment, and a plan is an image with the changes that lead into it. */
#ifndef GT_HOST_IMAGE_H
#define GT_HOST_IMAGE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GT_PATCHER_NAME "gputape-patcher"
#define GT_RUNTIME_NAME "libgputape-runtime.so"

/* Rewritten files outlive the build that wrote them: any change here needs a new version. */
#define GT_IMAGE_VERSION 1
/* The type of the program header that points at the image. */
#define GT_PT_IMAGE 0x67707470
#define GT_PAGE UINT64_C(4096)
#define GT_JUMP_SIZE 5

static inline uint64_t gt_page_up(uint64_t size)
{
	return (size + GT_PAGE - 1) & ~(GT_PAGE - 1);
}

/* An image starts a page, and is read-only and executable. */
struct gt_image {
	uint32_t version;
	uint32_t function_count;
	uint32_t size;
	uint32_t settings; /* Offset of NAME=VALUE strings, which end with an empty one. */
};

/* Writable and zeroed, on the first page after the image. */
struct gt_image_data {
	/* Where stubs jump, with the function's body in r11 and the program's r11 and rcx pushed.
	 * While it is NULL they go straight to the body. */
	void (*enter)(void);
	uint64_t words[]; /* One for each function, for the runtime's own use. */
};

static inline size_t gt_image_data_size(const struct gt_image *image)
{
	return sizeof(struct gt_image_data) + sizeof(uint64_t) * image->function_count;
}

/* It lies GT_PROBE_BEFORE_BODY bytes before a function's body. Both are offsets from itself. */
struct gt_function_probe {
	int32_t name;
	int32_t word;
};

#define GT_PROBE_BEFORE_BODY 24
/* In place of a name, for an unwind probe: it traces no call, and marks a catch or a longjmp. */
#define GT_PROBE_CATCH 1
#define GT_PROBE_LONGJMP 2

/* A jump to `stub` replaces the first of the `size` bytes that the stub has taken over. */
struct gt_patch {
	uint64_t address;
	uint64_t hash; /* Of those bytes. */
	uint32_t size;
	uint32_t stub;
};

/* After it come the patches, the fixups, the image and the warning. A fixup is the
 * offset of a 32-bit distance into the module, computed as if the image lay at address 0. */
struct gt_plan {
	uint32_t patch_count;
	uint32_t fixup_count;
	uint32_t image_size;
	uint32_t warning_size;
};

/* `address` is where the image lies, counted as the module's own addresses are. */
static inline void gt_image_move(char *image, const uint32_t *fixups, size_t count,
				 uint64_t address)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t distance;

		memcpy(&distance, image + fixups[i], sizeof(distance));
		distance -= (uint32_t)address;
		memcpy(image + fixups[i], &distance, sizeof(distance));
	}
}

static inline void gt_patch_write(char *code, const struct gt_patch *patch, uint64_t image_address)
{
	uint32_t distance = (uint32_t)(image_address + patch->stub - patch->address - GT_JUMP_SIZE);

	code[0] = (char)0xe9;
	memcpy(code + 1, &distance, sizeof(distance));
}

#endif
