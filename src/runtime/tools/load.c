#include "base/sized.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"
#include "runtime/tools/loaded.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

struct gputape_tool gt_tools[GT_TOOL_LIMIT];
size_t gt_tool_count;
_Atomic uint16_t gt_tools_running;

/* Takes the next line of the list. */
static bool next_path(const char **list, char path[PATH_MAX])
{
	if (!*list || !**list)
		return false;
	size_t size = strcspn(*list, "\n");

	snprintf(path, PATH_MAX, "%.*s", (int)size, *list);
	*list += size + ((*list)[size] != '\0');
	return true;
}

static void *open_library(const char *path)
{
	return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

void gt_tools_load(void)
{
	const char *list = gt_settings()->tool;
	char path[PATH_MAX];

	/* So that a tool needs no run path. */
	if (list && gt_settings()->sdk_library)
		open_library(gt_settings()->sdk_library);
	while (next_path(&list, path))
		if (!open_library(path))
			dlerror();
}

int gt_tool_subscribe(struct gputape_tool *tool, const struct gputape_callbacks *callbacks)
{
	return tool->starting ? gt_sized_take(&tool->callbacks, sizeof(tool->callbacks), callbacks)
			      : EBUSY;
}

static void skip_tool(const char *path, const char *cause)
{
	gt_process_note(GT_NOTE_WARNING, "the tool %.400s was left out: %.400s", path, cause);
	gt_process_warn("the tool %.400s is left out: %.400s", path, cause);
}

static bool start_tool(struct gputape_tool *tool, const char *path)
{
	void *library = open_library(path);
	const char *cause = library ? "it does not define gputape_tool_start" : dlerror();
	__typeof__(gputape_tool_start) *start =
		library ? (__typeof__(start))gt_dlsym_real(library, "gputape_tool_start") : NULL;
	char refusal[64];

	if (!start) {
		skip_tool(path, cause);
		return false;
	}
	*tool = (struct gputape_tool){&gt_tool_services, .starting = true};
	int status = start(tool);

	tool->starting = false;
	if (!status)
		return true;
	snprintf(refusal, sizeof(refusal), "its gputape_tool_start returned %d", status);
	skip_tool(path, refusal);
	return false;
}

static void reset_in_child(void)
{
	gt_tool_count = 0;
	gt_tools_running = 0;
	gt_tools_take_events = gt_tools_take_measurements = false;
}

void gt_tools_start(void)
{
	const char *list = gt_settings()->tool;
	char path[PATH_MAX];

	if (!list)
		return;
	gt_process_on_fork(reset_in_child);
	while (gt_tool_count < GT_TOOL_LIMIT && next_path(&list, path))
		gt_tool_count += start_tool(&gt_tools[gt_tool_count], path);
	if (gt_tool_count)
		gt_batches_start();
	gt_tools_running = (1u << gt_tool_count) - 1;
}

uint16_t gt_tools_wanting(const struct gt_function *function)
{
	uint16_t wanting = 0;

	for (uint32_t rest = gt_tools_running; rest; rest &= rest - 1) {
		const struct gputape_callbacks *tool = &gt_tools[__builtin_ctz(rest)].callbacks;

		if ((tool->call_entry || tool->call_exit) &&
		    (!tool->wants_call || tool->wants_call(tool->context, function->api->name,
							   gt_function_label(function))))
			wanting |= rest & -rest;
	}
	return wanting;
}
