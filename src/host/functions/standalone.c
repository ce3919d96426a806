#include "host/functions/standalone.h"

#include "base/file.h"
#include "base/text.h"
#include "host/functions/hosttrace.h"
#include "runtime/settings.h"
#include "tape/run_folder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SUFFIX ".tape"
#define ATTEMPT_LIMIT 100000

static void say(const char *first, const char *second)
{
	struct gt_buffer line = {0};

	gt_buffer_printf(&line, "gputape: %s", first);
	gt_text_terminal(&line, second, strlen(second));
	gt_buffer_byte(&line, '\n');
	gt_write_all(STDERR_FILENO, line.data, line.size);
	gt_buffer_finish(&line);
}

static void apply_defaults(const char *defaults)
{
	for (; *defaults; defaults += strlen(defaults) + 1) {
		size_t size = strcspn(defaults, "=");
		char name[64];

		snprintf(name, sizeof(name), "%.*s", (int)size, defaults);
		if (defaults[size] && !gt_setting(name))
			gt_setting_put(name, defaults + size + 1);
	}
}

/* Another run's tape is never joined or replaced: after a.tape comes a-2.tape. */
static bool claim_folder(const char *wanted, bool is_named, char folder[PATH_MAX])
{
	size_t size = strlen(wanted);
	enum gt_claim claim = GT_CLAIM_TAKEN;
	char path[PATH_MAX];
	struct gt_error err;

	while (size > 1 && wanted[size - 1] == '/')
		size--;
	bool has_suffix = size >= strlen(SUFFIX) &&
			  !strncmp(wanted + size - strlen(SUFFIX), SUFFIX, strlen(SUFFIX));
	int stem = (int)(size - (has_suffix ? strlen(SUFFIX) : 0));

	snprintf(path, sizeof(path), "%s", wanted);
	for (unsigned attempt = 1; claim == GT_CLAIM_TAKEN && attempt < ATTEMPT_LIMIT; attempt++) {
		if (attempt > 1)
			snprintf(path, sizeof(path), "%.*s-%u%s", stem, wanted, attempt,
				 has_suffix ? SUFFIX : "");
		claim = gt_run_folder_claim(path, false, (char *[]){program_invocation_name, NULL},
					    &err);
	}
	if (claim != GT_CLAIM_MADE || !realpath(path, folder)) {
		say("the program runs untraced: ",
		    claim == GT_CLAIM_MADE ? strerror(errno) : err.message);
		return false;
	}
	if (is_named && strcmp(path, wanted) != 0)
		say("GPUTAPE_OUTPUT is taken, so the tape is ", path);
	else if (!is_named && !gt_setting("HOSTTRACE"))
		say("the tape is ", path);
	return true;
}

void gt_standalone_start(const char *defaults)
{
	static bool has_started;
	char usual[PATH_MAX], folder[PATH_MAX] = "";
	const char *output = gt_setting("OUTPUT"), *joined = gt_setting("JOINED");

	if (has_started)
		return;
	has_started = true;
	apply_defaults(defaults);
	snprintf(usual, sizeof(usual), "%.200s" SUFFIX, program_invocation_short_name);
	if (gt_setting("HOSTTRACE"))
		gt_hosttrace_start(usual);
	if (output && (gt_setting("PRELOAD") || (joined && strcmp(joined, output) == 0)))
		return;
	/* Children that are instrumented too join this run, wherever they go. */
	if (claim_folder(output ? output : usual, output, folder)) {
		setenv("GPUTAPE_OUTPUT", folder, 1);
		setenv("GPUTAPE_JOINED", folder, 1);
	}
	gt_setting_put("OUTPUT", folder);
}
