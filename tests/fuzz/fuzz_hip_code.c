/* Bundles, the code objects in them, and their MessagePack on its own. */
#ifdef GPUTAPE_HAS_HIP
#include "backends/hip/bundle.h"
#include "backends/hsa/code_object.h"
#include "backends/hsa/msgpack.h"
#endif

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#ifdef GPUTAPE_HAS_HIP
	struct gt_hip_bundle bundle;
	struct gt_error err;

	gt_msgpack_skip(&(struct gt_msgpack){data, data + size, false});
	if (gt_hip_bundle_open(&bundle, data, size, &err) == 0) {
		const struct gt_hip_bundle_entry *entry =
			gt_hip_bundle_entry_for(&bundle, "gfx90a");
		struct gt_hsa_code code;

		if (gt_hsa_code_read(&code, (entry ? entry : bundle.entries.items)->code, &err) ==
		    0)
			gt_hsa_code_kernel(&code, "advance");
		gt_hsa_code_finish(&code);
	}
	gt_hip_bundle_finish(&bundle);
#else
	(void)data, (void)size;
#endif
	return 0;
}
