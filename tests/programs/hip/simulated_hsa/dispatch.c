/* Finds and runs the twin of a dispatched kernel. */
#include "simulated.h"

#include <stdio.h>
#include <stdlib.h>

static struct sim_twin *twins;

void sim_twin_add(struct sim_twin *twin)
{
	twin->next = twins;
	twins = twin;
}

uint64_t sim_variable(const struct sim_dispatch *dispatch, const char *name)
{
	const struct sim_symbol *symbol = sim_symbol_named(dispatch->executable, name);

	if (!symbol)
		sim_abort("the kernel's code has no variable %s", name);
	return symbol->address;
}

static void log_dispatch(const struct sim_twin *twin, const hsa_kernel_dispatch_packet_t *packet,
			 const unsigned char *arguments)
{
	const char *path = getenv("SIMULATED_HSA_LOG");
	FILE *log = path && twin->logged_bytes ? fopen(path, "ae") : NULL;

	if (!log)
		return;
	fprintf(log, "%s %u,%u,%u %u,%u,%u %u ", twin->kernel, packet->grid_size_x,
		packet->grid_size_y, packet->grid_size_z, packet->workgroup_size_x,
		packet->workgroup_size_y, packet->workgroup_size_z, packet->group_segment_size);
	for (size_t i = 0; i < twin->logged_bytes; i++)
		fprintf(log, "%02x", arguments[i]);
	fputc('\n', log);
	fclose(log);
}

void sim_twin_run(const hsa_kernel_dispatch_packet_t *packet)
{
	const struct sim_symbol *kernel = sim_kernel_at(packet->kernel_object);
	const struct sim_twin *twin = twins;

	if (!kernel)
		sim_abort("no kernel is loaded at %#lx", packet->kernel_object);
	size_t length = strlen(kernel->name) - strlen(".kd");

	while (twin && (strncmp(twin->kernel, kernel->name, length) != 0 || twin->kernel[length]))
		twin = twin->next;
	if (!twin)
		sim_abort("%s has no twin", kernel->name);
	struct sim_dispatch dispatch = {
		kernel->executable,
		{packet->grid_size_x, packet->grid_size_y, packet->grid_size_z},
		sim_reach((uint64_t)packet->kernarg_address, twin->logged_bytes)};

	log_dispatch(twin, packet, dispatch.arguments);
	twin->run(&dispatch);
}
