/* An AMD GPU's code object: an ELF file whose notes describe its kernels. */
#ifndef GT_BACKENDS_HSA_CODE_OBJECT_H
#define GT_BACKENDS_HSA_CODE_OBJECT_H

#include "base/names.h"

/* Far above any GPU's limit. */
#define GT_HSA_ARGUMENT_BYTES_LIMIT (1u << 20)

/* Those that the runtime fills in itself are left out. */
struct gt_hsa_param {
	uint32_t offset, size;
	bool is_pointer;
};

struct gt_hsa_kernel {
	const char *name;
	uint32_t registers;
	uint32_t argument_bytes; /* To the end of its last parameter. */
	size_t first_param, param_count;
};

struct gt_hsa_variable {
	const char *name;
	uint64_t size;
};

/* Zeroed is empty. It keeps no pointer into the file. */
struct gt_hsa_code {
	const char *target; /* Such as amdgcn-amd-amdhsa--gfx90a:xnack-, or "" before version 4. */
	GT_ARRAY(struct gt_hsa_kernel) kernels; /* Sorted by name. */
	GT_ARRAY(struct gt_hsa_param) params;
	GT_ARRAY(struct gt_hsa_variable) variables;
	struct gt_arena texts;
};

/* Checks the structure of the file at `bytes`, of which at most `limit` exist, and finds its size.
 */
int gt_hsa_code_measure(const void *bytes, size_t limit, size_t *size, struct gt_error *err);
int gt_hsa_code_read(struct gt_hsa_code *code, struct gt_text file, struct gt_error *err);
/* These two return NULL when it has none of this name. */
const struct gt_hsa_kernel *gt_hsa_code_kernel(const struct gt_hsa_code *code, const char *name);
const struct gt_hsa_variable *gt_hsa_code_variable(const struct gt_hsa_code *code,
						   const char *name);
void gt_hsa_code_finish(struct gt_hsa_code *code);

#endif
