#include "host/functions/thunks.h"

#include "host/image.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <sys/mman.h>

_Atomic uint32_t gt_thunk_buckets[GT_THUNK_BUCKETS];

static uint32_t used = GT_THUNK_SIZE, prepared;
static uint64_t frame_offset;

/* A thunk has no frame, but libgcc tells frames apart by their canonical address, so it claims one
 * a little way up and gives the caller's rsp by a rule of its own. The libunwind of nongnu.org
 * ignores that rule; and to enter a handler it overwrites the return address where it found it,
 * which for a thunk is shared by every call from that place. */
bool gt_thunks_start(void)
{
	void *unwinder = gt_dlsym_real(RTLD_DEFAULT, "_Unwind_RaiseException");
	Dl_info library;
	bool is_nongnu = unwinder && dladdr(unwinder, &library) &&
			 strstr(library.dli_fname, "libunwind.so.8");

	frame_offset = is_nongnu ? 0 : 4;
	return !is_nongnu || !gt_dlsym_real(RTLD_DEFAULT, "__gxx_personality_v0");
}

/* The unwind entry in hooks.S depends on these lengths. Calling the body, instead of storing a
 * return address, lets the processor predict both returns. */
static void write_thunk(char *thunk)
{
	/* clang-format off */
	static const uint8_t code[GT_THUNK_SIZE] = {
		0xff, 0x54, 0x24, 0xe0,	/* call [rsp-32] */
		0xff, 0x35, 0, 0, 0, 0,	/* push [rip + the return address] */
		0xe9, 0, 0, 0, 0,	/* jmp gt_hook_leave */
		0xcc,
	};
	/* clang-format on */

	memcpy(thunk, code, sizeof(code));
	memcpy(thunk + 6, &(int32_t){GT_THUNKS_SIZE - 10}, 4);
	memcpy(thunk + 11, &(int32_t){(int32_t)((char *)gt_hook_leave - (thunk + 15))}, 4);
}

static bool prepare_page(void)
{
	char *page = gt_thunks + prepared;

	for (size_t at = 0; at < GT_PAGE; at += GT_THUNK_SIZE)
		write_thunk(page + at);
	if (mprotect(page, GT_PAGE, PROT_READ | PROT_EXEC) < 0)
		return false;
	prepared += GT_PAGE;
	return true;
}

bool gt_thunk_add(uintptr_t address)
{
	uint32_t bucket, offset = used;

	if (gt_thunk_search(address, &bucket))
		return true;
	if (offset == GT_THUNKS_SIZE || (offset >= prepared && !prepare_page()))
		return false;
	used += GT_THUNK_SIZE;
	memcpy(gt_thunks + GT_THUNKS_SIZE + offset, (uint64_t[]){address, frame_offset},
	       GT_THUNK_SIZE);
	gt_thunk_buckets[bucket] = offset;
	return true;
}
