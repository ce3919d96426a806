/* Structures whose layout in the installed headers may not be that of the loaded runtime. */
#ifndef GT_BACKENDS_HIP_PROPERTIES_H
#define GT_BACKENDS_HIP_PROPERTIES_H

#include <stddef.h>

/* What hipGetDevicePropertiesR0000 fills, or before HIP 6 hipGetDeviceProperties. */
struct gt_hip_properties {
	char name[256];
	size_t memory_bytes;
	char unused[132];
	char target[256];
	char more_unused[140];
};

_Static_assert(sizeof(struct gt_hip_properties) == 792, "as hipDeviceProp_tR0000");

/* hipMemAllocationProp, since virtual memory works. */
struct gt_hip_allocation_properties {
	int type, handle_type, location_type, device;
	void *unused[2];
};

#endif
