/* Finds a device of this machine for each recorded one. */
#include "backends/opencl/replay/state.h"
#include "base/text.h"

#include <stdlib.h>

#define CHOICE_VARIABLE "GPUTAPE_OPENCL_DEVICE"
#define PLATFORM_LIMIT 32
#define NAME_SIZE 256

struct device_candidate {
	cl_device_id id;
	cl_platform_id platform;
	char name[NAME_SIZE], platform_name[NAME_SIZE];
	cl_ulong memory_bytes;
	cl_device_type type;
	bool is_taken;
};

struct candidates {
	struct device_candidate items[GT_WALK_DEVICE_LIMIT];
	size_t count;
};

static void list_platform(struct candidates *all, cl_platform_id platform)
{
	cl_device_id ids[GT_WALK_DEVICE_LIMIT];
	cl_uint count = 0;

	if (gt_cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, GT_COUNT_OF(ids), ids, &count))
		return;
	for (cl_uint i = 0; i < count && all->count < GT_COUNT_OF(all->items); i++) {
		struct device_candidate *it = &all->items[all->count++];

		*it = (struct device_candidate){.id = ids[i], .platform = platform};
		gt_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, NAME_SIZE - 1, it->platform_name,
				      NULL);
		gt_cl.GetDeviceInfo(it->id, CL_DEVICE_NAME, NAME_SIZE - 1, it->name, NULL);
		gt_cl.GetDeviceInfo(it->id, CL_DEVICE_TYPE, sizeof(it->type), &it->type, NULL);
		gt_cl.GetDeviceInfo(it->id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(it->memory_bytes),
				    &it->memory_bytes, NULL);
	}
}

static void list_all(struct candidates *all)
{
	cl_platform_id platforms[PLATFORM_LIMIT];
	cl_uint count = 0;

	if (gt_cl.GetPlatformIDs(PLATFORM_LIMIT, platforms, &count) == CL_SUCCESS)
		for (cl_uint i = 0; i < GT_MIN(count, PLATFORM_LIMIT); i++)
			list_platform(all, platforms[i]);
}

static const char *user_choice(void)
{
	const char *choice = getenv(CHOICE_VARIABLE);

	return choice && *choice ? choice : NULL;
}

/* 0 if it will not do. */
static int fitness(const struct device_candidate *it, const struct gt_op *recorded)
{
	const char *choice = user_choice();

	if (choice ? !strcasestr(it->name, choice) && !strcasestr(it->platform_name, choice)
		   : strcmp(it->platform_name, recorded->device.architecture) != 0)
		return 0;
	return 1 + 2 * (strcmp(it->name, recorded->device.name) == 0) + !it->is_taken;
}

static int fail_to_find(const struct candidates *all, const struct gt_op *recorded,
			struct gt_error *err)
{
	struct gt_buffer here = {0};

	for (size_t i = 0; i < all->count; i++)
		gt_buffer_printf(&here, "%s%s (%s)", i ? ", " : "", all->items[i].name,
				 all->items[i].platform_name);
	gt_error_set(err, "it was recorded on %s (%s), and this machine has %s; %s",
		     recorded->device.name, recorded->device.architecture,
		     all->count ? gt_buffer_string(&here) : "no OpenCL device",
		     all->count ? "set " CHOICE_VARIABLE " to part of a name to try that one"
				: "install a driver for one");
	gt_buffer_finish(&here);
	return -1;
}

static int version_of(cl_device_id device)
{
	char text[4 * NAME_SIZE] = "", *end;

	gt_cl.GetDeviceInfo(device, CL_DEVICE_VERSION, sizeof(text) - 1, text, NULL);
	long major = strtol(text + strlen("OpenCL "), &end, 10);

	return (int)(10 * major + (*end == '.' ? strtol(end + 1, NULL, 10) : 0));
}

static const struct device_candidate *choose(struct gt_cl_replay *replay, struct candidates *all,
					     const struct gt_op *recorded, struct gt_error *err)
{
	struct device_candidate *best = NULL;

	for (size_t i = 0; i < all->count; i++)
		if (fitness(&all->items[i], recorded) > (best ? fitness(best, recorded) : 0))
			best = &all->items[i];
	if (!best) {
		fail_to_find(all, recorded, err);
		return NULL;
	}
	if (strcmp(best->name, recorded->device.name) != 0 ||
	    strcmp(best->platform_name, recorded->device.architecture) != 0)
		replay->needs->warn(
			"it was recorded on %s (%s) and runs on %s (%s), whose results may differ",
			recorded->device.name, recorded->device.architecture, best->name,
			best->platform_name);
	best->is_taken = true;
	replay->devices[recorded->device.number] =
		(struct gt_cl_device){.id = best->id,
				      .platform = best->platform,
				      .version = version_of(best->id),
				      .is_cpu = best->type & CL_DEVICE_TYPE_CPU};
	return best;
}

/* One context holds all the devices of a platform, so that they can share buffers. */
static int join_context(struct gt_cl_replay *replay, struct gt_cl_device *device,
			const struct candidates *all, struct gt_error *err)
{
	cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
					      (cl_context_properties)device->platform, 0};
	cl_device_id ids[GT_WALK_DEVICE_LIMIT];
	cl_uint count = 0;
	cl_int status;

	for (const struct gt_cl_device *other = replay->devices; other < device; other++) {
		if (other->platform == device->platform) {
			device->context = other->context;
			return gt_cl_check(gt_cl.RetainContext(device->context), "share a context",
					   err);
		}
	}
	for (size_t i = 0; i < all->count; i++)
		if (all->items[i].is_taken && all->items[i].platform == device->platform)
			ids[count++] = all->items[i].id;
	device->context = gt_cl.CreateContext(properties, count, ids, NULL, NULL, &status);
	return gt_cl_check(status, "create a context", err);
}

static int choose_all(struct gt_cl_replay *replay, struct candidates *all,
		      struct gt_buffer *description, struct gt_error *err)
{
	const struct gt_replay_needs *needs = replay->needs;
	uint64_t had = 0, have = 0;

	for (size_t i = 0; i < needs->device_count; i++) {
		const struct device_candidate *chosen =
			choose(replay, all, &needs->devices[i], err);

		if (!chosen)
			return -1;
		had += needs->devices[i].device.memory_bytes;
		have += chosen->memory_bytes;
		if (i == 0)
			gt_buffer_printf(description, "%s (%s)", chosen->name,
					 chosen->platform_name);
	}
	/* A driver may overcommit, and did if the recording needs more than it had. */
	if (needs->peak_bytes > have && needs->peak_bytes <= had)
		return gt_fail(err, "it needs %s of the %s of %s, and %s has only %s",
			       gt_label_bytes(needs->peak_bytes).text, gt_label_bytes(had).text,
			       needs->devices[0].device.name, gt_buffer_string(description),
			       gt_label_bytes(have).text);
	return 0;
}

int gt_cl_open_devices(struct gt_cl_replay *replay, struct gt_buffer *description,
		       struct gt_error *err)
{
	const struct gt_op *first = &replay->needs->devices[0];

	if (gt_cl_load(err) < 0)
		return gt_fail(err,
			       "it was recorded on %s (%s), and this machine has no OpenCL: %s",
			       first->device.name, first->device.architecture, err->message);
	struct candidates *all = calloc(1, sizeof(*all));

	if (!all)
		return gt_fail_memory(err);
	list_all(all);
	int status = choose_all(replay, all, description, err);

	for (size_t i = 0; status == 0 && i < GT_COUNT_OF(replay->devices); i++) {
		struct gt_cl_device *device = &replay->devices[i];
		cl_int result;

		if (!device->id || (status = join_context(replay, device, all, err)) < 0)
			continue;
		device->own_queue =
			gt_cl.CreateCommandQueue(device->context, device->id, 0, &result);
		status = gt_cl_check(result, "create a queue", err);
	}
	free(all);
	return status;
}

void gt_cl_close_devices(struct gt_cl_replay *replay)
{
	for (size_t i = 0; i < GT_COUNT_OF(replay->devices); i++) {
		if (replay->devices[i].own_queue)
			gt_cl.ReleaseCommandQueue(replay->devices[i].own_queue);
		if (replay->devices[i].context)
			gt_cl.ReleaseContext(replay->devices[i].context);
	}
}
