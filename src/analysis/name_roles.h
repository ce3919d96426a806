/* What the name of a host call says about it, beyond its event's flags. */
#ifndef GT_ANALYSIS_NAME_ROLES_H
#define GT_ANALYSIS_NAME_ROLES_H

#include "stream/catalog.h"

enum gt_name_role {
	GT_NAME_PLAIN = 1,
	GT_NAME_RUNS_KERNELS, /* As a launch, it always has GPU work, unless it is captured. */
	GT_NAME_COPIES,
	GT_NAME_BEGINS_CAPTURE,
	GT_NAME_ENDS_CAPTURE,
	GT_NAME_MPI,
};

/* A cache, indexed by name. Zeroed is empty; free `items`. */
struct gt_name_roles {
	uint8_t *items;
	size_t count;
	size_t capacity;
};

enum gt_name_role gt_name_role_find(struct gt_name_roles *roles, const struct gt_catalog *catalog,
				    gt_name name);

static inline enum gt_name_role gt_name_role(struct gt_name_roles *roles,
					     const struct gt_catalog *catalog, gt_name name)
{
	if (GT_LIKELY(name < roles->count && roles->items[name]))
		return roles->items[name];
	return gt_name_role_find(roles, catalog, name);
}

#endif
