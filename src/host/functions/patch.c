#include "host/functions/patch.h"

#include "base/descriptors.h"
#include "base/hash.h"
#include "host/functions/shadow_stack.h"
#include "host/functions/thunks.h"
#include "runtime/helper.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <sys/mman.h>
#include <unistd.h>

#define REACH ((uintptr_t)INT32_MAX)
#define LOWEST_ADDRESS ((uintptr_t)1 << 16)
#define SEARCH_STEP ((uintptr_t)1 << 18)

struct patch_plan {
	struct gt_plan head;
	const struct gt_patch *patches;
	const uint32_t *fixups;
	const struct gt_image *image;
	const char *warning;
};

void gt_image_connect(const struct gt_image *image)
{
	if (gt_shadow_stacks_start())
		gt_image_data(image)->enter = gt_hook_enter;
}

static size_t mapped_size(const struct gt_image *image)
{
	return gt_page_up(image->size) + gt_page_up(gt_image_data_size(image));
}

/* The executable segment that holds all of a patch, or NULL. */
static const ElfW(Phdr) *
	segment_of(const struct dl_phdr_info *module, const struct gt_patch *patch)
{
	for (const ElfW(Phdr) *segment = module->dlpi_phdr;
	     segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    segment->p_flags & PF_R && patch->address >= segment->p_vaddr &&
		    patch->address + patch->size <= segment->p_vaddr + segment->p_memsz)
			return segment;
	return NULL;
}

static char *code_of(const struct dl_phdr_info *module, const struct gt_patch *patch)
{
	return (char *)(module->dlpi_addr + patch->address);
}

/* Takes the place that the kernel gives for `hint`, if that is from `lowest` to `highest`. */
static void *map_between(uintptr_t hint, size_t size, uintptr_t lowest, uintptr_t highest)
{
	void *memory = mmap((void *)hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	if ((uintptr_t)memory >= lowest && (uintptr_t)memory <= highest)
		return memory;
	munmap(memory, size);
	return NULL;
}

/* Below the module if possible, and else as far above as a jump reaches: the heap grows there. */
static void *map_near(const struct dl_phdr_info *module, size_t size)
{
	uintptr_t start = UINTPTR_MAX, end = 0;
	void *memory = NULL;

	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD) {
			start = GT_MIN(start,
				       (module->dlpi_addr + segment->p_vaddr) & ~(GT_PAGE - 1));
			end = module->dlpi_addr + segment->p_vaddr + segment->p_memsz;
		}
	}
	uintptr_t lowest = end > REACH + LOWEST_ADDRESS ? end - REACH : LOWEST_ADDRESS;
	uintptr_t highest = (start + REACH - size) & ~(GT_PAGE - 1);

	for (uintptr_t top = start; !memory && top >= lowest + size && top > SEARCH_STEP;
	     top -= SEARCH_STEP)
		memory = map_between(top - size, size, lowest, highest);
	for (uintptr_t hint = highest; !memory && hint > end && hint > SEARCH_STEP;
	     hint -= SEARCH_STEP)
		memory = map_between(hint, size, lowest, highest);
	return memory;
}

static int protect(const struct dl_phdr_info *module, const ElfW(Phdr) * segment, int protection)
{
	uintptr_t start = module->dlpi_addr + segment->p_vaddr, page = start & ~(GT_PAGE - 1);

	return mprotect((void *)page, start - page + segment->p_memsz, protection);
}

/* Patches all that lie in the segment, and returns false if it cannot be written. */
static bool patch_segment(const struct dl_phdr_info *module, const ElfW(Phdr) * segment,
			  const struct patch_plan *plan, struct gt_patched *patched)
{
	if (protect(module, segment, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		return false;
	for (const struct gt_patch *patch = plan->patches;
	     patch < plan->patches + plan->head.patch_count; patch++) {
		char *code = code_of(module, patch);

		if (segment_of(module, patch) != segment ||
		    gt_hash(code, patch->size) != patch->hash)
			continue;
		gt_patch_write(code, patch, (uintptr_t)patched->image - module->dlpi_addr);
		patched->sample = *patch;
		patched->count++;
	}
	protect(module, segment,
		PROT_READ | PROT_EXEC | (segment->p_flags & PF_W ? PROT_WRITE : 0));
	return true;
}

/* Returns what went wrong, or NULL. */
static const char *apply(const struct dl_phdr_info *module, const struct patch_plan *plan,
			 struct gt_patched *patched)
{
	static const char forbidden[] =
		"this system lets no process change its code; use 'gputape instrument'";
	char *image = map_near(module, mapped_size(plan->image));

	if (!image)
		return "there is no free memory near it; use 'gputape instrument'";
	patched->image = memcpy(image, plan->image, plan->head.image_size);
	gt_image_move(image, plan->fixups, plan->head.fixup_count,
		      (uintptr_t)image - module->dlpi_addr);
	if (mprotect(image, plan->head.image_size, PROT_READ | PROT_EXEC) < 0)
		return forbidden;
	gt_image_connect(patched->image);
	for (size_t i = 0; i < module->dlpi_phnum; i++)
		if (module->dlpi_phdr[i].p_type == PT_LOAD && module->dlpi_phdr[i].p_flags & PF_X &&
		    !patch_segment(module, &module->dlpi_phdr[i], plan, patched))
			return forbidden;
	return patched->count < plan->head.patch_count
		       ? "their code in memory is not what the file holds"
		       : NULL;
}

static bool read_plan(const char *bytes, size_t size, struct patch_plan *plan)
{
	if (size < sizeof(plan->head))
		return false;
	memcpy(&plan->head, bytes, sizeof(plan->head));
	size_t fixups = sizeof(plan->head) + plan->head.patch_count * sizeof(struct gt_patch);
	size_t image = fixups + plan->head.fixup_count * sizeof(uint32_t);

	if (image + plan->head.image_size + plan->head.warning_size != size)
		return false;
	plan->patches = (const struct gt_patch *)(bytes + sizeof(plan->head));
	plan->fixups = (const uint32_t *)(bytes + fixups);
	plan->image = (const struct gt_image *)(bytes + image);
	plan->warning = bytes + image + plan->head.image_size;
	return !plan->head.patch_count || plan->image->version == GT_IMAGE_VERSION;
}

struct patcher_task {
	char *const *argv;
	int status;
	off_t size;
	char *bytes;
};

static void run_patcher(void *context)
{
	struct patcher_task *task = context;
	int output = memfd_create("gputape-plan", MFD_CLOEXEC);

	if (output < 0)
		return;
	task->status = gt_helper_run(task->argv, gt_settings_inherited(), output);
	task->size = lseek(output, 0, SEEK_END);
	if (task->size > 0)
		task->bytes = mmap(NULL, (size_t)task->size, PROT_READ, MAP_PRIVATE, output, 0);
	close(output);
}

struct gt_patched gt_patch_module(const struct dl_phdr_info *module, const char *path,
				  bool only_if_named)
{
	struct gt_patched patched = {0};
	char patcher[PATH_MAX];
	struct patch_plan plan;

	gt_helper_path(GT_PATCHER_NAME, patcher);
	char *argv[] = {patcher, "plan", (char *)path, only_if_named ? "if-named" : NULL, NULL};
	struct patcher_task task = {argv, -1, 0, MAP_FAILED};

	gt_with_private_descriptors(run_patcher, &task);
	int status = task.status;
	off_t size = task.size;
	char *bytes = task.bytes;

	if (status == 0 && bytes != MAP_FAILED && read_plan(bytes, (size_t)size, &plan)) {
		const char *failure = plan.head.patch_count ? apply(module, &plan, &patched) : NULL;

		if (plan.head.warning_size)
			gt_process_note(GT_NOTE_WARNING, "%.*s", (int)plan.head.warning_size,
					plan.warning);
		if (failure)
			gt_process_note(GT_NOTE_INCOMPLETE, "%s: %zu functions were not traced: %s",
					path, plan.head.patch_count - patched.count, failure);
	} else if (status > 0 && bytes != MAP_FAILED) {
		gt_process_note(GT_NOTE_INCOMPLETE, "functions were not traced: %.*s",
				(int)size - 1, bytes);
	} else {
		gt_process_note(GT_NOTE_INCOMPLETE,
				"%s: functions were not traced: %s failed (status %d)", path,
				patcher, status);
	}
	if (bytes != MAP_FAILED)
		munmap(bytes, (size_t)size);
	return patched;
}

bool gt_patches_remain(const struct dl_phdr_info *module, const struct gt_patched *patched)
{
	char jump[GT_JUMP_SIZE];

	if (!patched->count)
		return true;
	gt_patch_write(jump, &patched->sample, (uintptr_t)patched->image - module->dlpi_addr);
	/* A debugger may have put a breakpoint on the first byte. */
	return segment_of(module, &patched->sample) &&
	       memcmp(code_of(module, &patched->sample) + 1, jump + 1, sizeof(jump) - 1) == 0;
}

void gt_patched_finish(struct gt_patched *patched)
{
	if (patched->image)
		munmap(patched->image, mapped_size(patched->image));
	*patched = (struct gt_patched){0};
}
