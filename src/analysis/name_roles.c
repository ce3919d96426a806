#include "analysis/name_roles.h"

/* The first that the name contains decides. */
static const struct {
	const char *part;
	enum gt_name_role role;
} known_parts[] = {
	{"StreamBeginCapture", GT_NAME_BEGINS_CAPTURE},
	{"StreamEndCapture", GT_NAME_ENDS_CAPTURE},
	{"Launch", GT_NAME_RUNS_KERNELS},
	{"InvokeKernel", GT_NAME_RUNS_KERNELS},
	{"clEnqueueNDRange", GT_NAME_RUNS_KERNELS},
	{"clEnqueueTask", GT_NAME_RUNS_KERNELS},
	{"Memcpy", GT_NAME_COPIES},
	{"hsa_memory_copy", GT_NAME_COPIES},
	{"clEnqueueRead", GT_NAME_COPIES},
	{"clEnqueueWrite", GT_NAME_COPIES},
	{"clEnqueueMap", GT_NAME_COPIES},
	{"clEnqueueSVMMap", GT_NAME_COPIES},
	{"MPI_", GT_NAME_MPI},
};

enum gt_name_role gt_name_role_find(struct gt_name_roles *roles, const struct gt_catalog *catalog,
				    gt_name name)
{
	const char *text = gt_catalog_text(catalog, name).bytes;
	uint8_t *cached = gt_array_reach(roles, name);
	enum gt_name_role role = GT_NAME_PLAIN;

	for (size_t i = 0; i < GT_COUNT_OF(known_parts) && role == GT_NAME_PLAIN; i++)
		if (strstr(text, known_parts[i].part))
			role = known_parts[i].role;
	if (cached)
		*cached = (uint8_t)role;
	return role;
}
