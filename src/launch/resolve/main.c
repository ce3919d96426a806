/* gputape-resolve: does for a runtime that was preloaded by hand what the command does before a
 * run: it expands patterns, reads files of names and finds tools. After any messages it prints a
 * NUL, and then each variable of the environment, ended by a NUL. */
#include "launch/control.h"
#include "launch/functions.h"
#include "launch/measuring.h"

#include <stdio.h>
#include <unistd.h>

int main(void)
{
	static struct gt_launch launch;
	struct gt_error err;

	if (gt_launch_take_variables(&launch, GT_USE_RUN, &err) < 0 ||
	    gt_launch_control_resolve(&launch, &err) < 0 ||
	    gt_launch_measuring_resolve(&launch, &err) < 0)
		return gt_cli_error("%s", err.message);
	if (gt_functions_wanted(&launch) && gt_functions_apply(&launch))
		return 1;
	if (launch.system || launch.force)
		gt_cli_warning("GPUTAPE_SYSTEM and GPUTAPE_FORCE work only under 'gputape trace' "
			       "and 'record'");
	gt_launch_export(&launch, GT_USE_RUN);
	gt_launch_export_sdk_library(&launch);
	putchar('\0');
	for (char **entry = environ; *entry; entry++)
		printf("%s%c", *entry, '\0');
	return gt_cli_finish(0);
}
