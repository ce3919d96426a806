/* What the files of this folder share. */
#ifndef GT_RUNTIME_TOOLS_LOADED_H
#define GT_RUNTIME_TOOLS_LOADED_H

#include "base/tool_services.h"
#include "runtime/tools/tools.h"

struct gputape_tool {
	const struct gt_tool_services *services;
	struct gputape_callbacks callbacks; /* Zeroed unless it has started. */
	bool starting;
};

extern struct gputape_tool gt_tools[GT_TOOL_LIMIT];
extern size_t gt_tool_count;
/* A bit for each tool that has started and not finished. */
extern _Atomic uint16_t gt_tools_running;
extern const struct gt_tool_services gt_tool_services;

int gt_tool_subscribe(struct gputape_tool *tool, const struct gputape_callbacks *callbacks);

/* Once the tools have started. */
void gt_batches_start(void);

#endif
