#include "compat/rocprofv3/files.h"

#include <ctype.h>
#include <inttypes.h>

#define DOMAIN_SLOTS 16
/* The columns of agent_info.csv between its first three and its last four. */
#define AGENT_FIGURES                                                                              \
	"Cpu_Cores_Count,Simd_Count,Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,"             \
	"Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,"      \
	"Num_Shader_Banks,Simd_Arrays_Per_Engine,Cu_Per_Simd_Array,Simd_Per_Cu,"                   \
	"Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,Location_Id,Domain,"          \
	"Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,Num_Sdma_Queues_Per_Engine,"      \
	"Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,Sdma_Fw_Version,"           \
	"Fw_Version,Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,Workgroup_Max_Size,"       \
	"Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,Workgroup_Max_Dim_Y,"     \
	"Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,"
#define TIME_TITLES "Correlation_Id,Start_Timestamp,End_Timestamp"
#define CALL_TITLES "Domain,Function,Process_Id,Thread_Id," TIME_TITLES

int64_t gt_rocprofv3_agent(const struct gt_event *event)
{
	return event->flags & GT_EVENT_ON_DEVICE ? (int64_t)event->device + 1
						 : GT_ROCPROFV3_HOST_AGENT;
}

static bool labels_by_type;

void gt_rocprofv3_label_agents_by_type(bool by_type)
{
	labels_by_type = by_type;
}

void gt_rocprofv3_put_agent(struct gt_buffer *out, int64_t agent)
{
	bool is_gpu = labels_by_type && agent != GT_ROCPROFV3_HOST_AGENT;

	gt_buffer_text(out, is_gpu ? ",\"GPU " : labels_by_type ? ",\"CPU " : ",\"Agent ");
	gt_buffer_int(out, agent - is_gpu);
	gt_buffer_byte(out, '"');
}

const char *gt_rocprofv3_direction(const struct gt_event *copy)
{
	static const char *const names[GT_DIRECTIONS] = {
		[GT_DIRECTION_UNKNOWN] = "MEMORY_COPY_NONE",
		[GT_DIRECTION_HOST_TO_DEVICE] = "MEMORY_COPY_HOST_TO_DEVICE",
		[GT_DIRECTION_DEVICE_TO_HOST] = "MEMORY_COPY_DEVICE_TO_HOST",
		[GT_DIRECTION_DEVICE_TO_DEVICE] = "MEMORY_COPY_DEVICE_TO_DEVICE",
		[GT_DIRECTION_HOST_TO_HOST] = "MEMORY_COPY_HOST_TO_HOST",
		[GT_DIRECTION_PEER] = "MEMORY_COPY_DEVICE_TO_DEVICE",
	};

	return names[copy->direction];
}

/* A tape numbers only the calls that launch work, and far above what the others get here. */
uint64_t gt_rocprofv3_correlation(const struct gt_row *row)
{
	uint64_t domain = (uint64_t)__builtin_ctz(gt_domain_of(row->catalog, row->event));

	return row->event->correlation ? row->event->correlation
				       : row->number * DOMAIN_SLOTS + domain;
}

static void put_number(const struct gt_row *row, int64_t number)
{
	gt_buffer_byte(row->out, ',');
	gt_buffer_int(row->out, number);
}

static void put_count(const struct gt_row *row, uint64_t count)
{
	gt_buffer_byte(row->out, ',');
	gt_buffer_uint(row->out, count);
}

static void put_times(const struct gt_row *row)
{
	put_count(row, gt_rocprofv3_correlation(row));
	put_number(row, row->event->start);
	put_number(row, gt_event_end(row->event));
}

static void write_kernel(const struct gt_row *row)
{
	const struct gt_event *event = row->event;

	gt_buffer_text(row->out, "\"KERNEL_DISPATCH\"");
	gt_rocprofv3_put_agent(row->out, gt_rocprofv3_agent(event));
	put_number(row, event->stream);
	put_number(row, event->stream);
	put_number(row, event->thread);
	put_count(row, row->number);
	put_count(row, event->name);
	gt_buffer_byte(row->out, ',');
	gt_rows_csv_name(row->out, row->catalog, event->name);
	put_times(row);
	put_count(row, gt_row_number(row, GT_SHARED_MEMORY_KEY));
	gt_buffer_text(row->out, ",0");
	put_count(row, gt_row_number(row, GT_REGISTERS_KEY));
	gt_buffer_text(row->out, ",0,0");
	for (int axis = 0; axis < 3; axis++)
		put_count(row, event->block[axis]);
	for (int axis = 0; axis < 3; axis++)
		put_count(row, gt_row_work_items(row, axis));
	gt_buffer_byte(row->out, '\n');
}

static void write_copy(const struct gt_row *row)
{
	const struct gt_event *event = row->event;
	int64_t agent = gt_rocprofv3_agent(event);

	gt_buffer_printf(row->out, "\"MEMORY_COPY\",\"%s\",%" PRId64, gt_rocprofv3_direction(event),
			 event->stream);
	gt_rocprofv3_put_agent(row->out, gt_direction_from_host(event->direction)
						 ? GT_ROCPROFV3_HOST_AGENT
						 : agent);
	gt_rocprofv3_put_agent(
		row->out, gt_direction_to_host(event->direction) ? GT_ROCPROFV3_HOST_AGENT : agent);
	put_times(row);
	gt_buffer_byte(row->out, '\n');
}

static void write_allocation(const struct gt_row *row)
{
	gt_buffer_text(row->out, "\"MEMORY_ALLOCATION\",\"MEMORY_ALLOCATION_");
	if (row->event->flags & GT_EVENT_FREED) {
		gt_buffer_text(row->out, "FREE\",\"\",0");
	} else {
		gt_buffer_text(row->out, "ALLOCATE\"");
		gt_rocprofv3_put_agent(row->out, gt_rocprofv3_agent(row->event));
		gt_buffer_printf(row->out, ",%" PRIu64, row->event->bytes);
	}
	gt_buffer_printf(row->out, ",\"0x%016" PRIx64 "\"", gt_row_number(row, "address"));
	put_times(row);
	gt_buffer_byte(row->out, '\n');
}

/* Another vendor's calls are in HIP's file, but under their own API's name. */
void gt_rocprofv3_put_domain(struct gt_buffer *out, const struct gt_row *row)
{
	static const char *const names[] = {
		[__builtin_ctz(GT_DOMAIN_RUNTIME)] = "HIP_RUNTIME",
		"HIP_COMPILER",
		"HSA_CORE",
		"HSA_AMD_EXT",
		"HSA_IMAGE_EXT",
		"HSA_FINALIZE_EXT",
		"RCCL",
		"MARKER_CORE",
	};
	enum gt_domain domain = gt_domain_of(row->catalog, row->event);
	const char *api = gt_catalog_text(row->catalog, row->event->category).bytes;

	if (domain != GT_DOMAIN_RUNTIME || !*api || strcmp(api, "hip") == 0)
		api = names[__builtin_ctz(domain)];
	for (; *api; api++)
		gt_buffer_byte(out, isalnum((unsigned char)*api) ? (char)toupper(*api) : '_');
	gt_buffer_text(out, "_API");
}

static void write_call(const struct gt_row *row)
{
	gt_buffer_byte(row->out, '"');
	gt_rocprofv3_put_domain(row->out, row);
	gt_buffer_text(row->out, "\",");
	gt_rows_csv_name(row->out, row->catalog, row->event->name);
	put_number(row, row->pid);
	put_number(row, row->event->thread);
	put_times(row);
	gt_buffer_byte(row->out, '\n');
}

const struct gt_rocprofv3_table gt_rocprofv3_tables[GT_ROCPROFV3_TABLES] = {
	{"hsa_api", "HSA_API", GT_DOMAINS_HSA, true, CALL_TITLES, write_call},
	{"hip_api", "HIP_API", GT_DOMAINS_HIP, true, CALL_TITLES, write_call},
	{"rccl_api", "RCCL_API", GT_DOMAIN_RCCL, true, CALL_TITLES, write_call},
	{"marker_api", "MARKER_API", GT_DOMAIN_MARKER, true, CALL_TITLES, write_call},
	{"kernel", "KERNEL_DISPATCH", GT_DOMAIN_KERNEL, true,
	 "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name," TIME_TITLES
	 ",LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,"
	 "Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z",
	 write_kernel},
	{"memory_copy", "MEMORY_COPY", GT_DOMAIN_COPY, true,
	 "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id," TIME_TITLES, write_copy},
	{"memory_allocation", "MEMORY_ALLOCATION", GT_DOMAIN_ALLOCATION, false,
	 "Kind,Operation,Agent_Id,Allocation_Size,Address," TIME_TITLES, write_allocation},
};

int gt_rocprofv3_write_trace(const struct gt_export *export, struct gt_error *err)
{
	const struct gt_rocprofv3_table *table = export->subject;

	gt_rows_titles(&export->output->pending, table->titles);
	return gt_rows_write(export, table->write_row, NULL, err);
}

static void write_agent(const struct gt_export *export, int64_t agent, gt_name name)
{
	struct gt_buffer *out = &export->output->pending;
	const char *type = agent == GT_ROCPROFV3_HOST_AGENT ? "CPU" : "GPU";

	gt_buffer_printf(out, "%" PRId64 ",%" PRId64 ",\"%s\",", agent, agent, type);
	for (const char *title = AGENT_FIGURES; (title = strchr(title, ',')); title++)
		gt_buffer_text(out, "0,");
	gt_rows_csv_name(out, export->source->catalog, name);
	gt_buffer_text(out, ",\"\",");
	gt_rows_csv_name(out, export->source->catalog, name);
	gt_buffer_text(out, ",\"\"\n");
}

int gt_rocprofv3_write_agents(const struct gt_export *export, struct gt_error *err)
{
	const struct gt_domain_view *view = export->subject;
	struct gt_catalog *catalog = export->source->catalog;

	gt_rows_titles(&export->output->pending, "Node_Id,Logical_Node_Id,Agent_Type," AGENT_FIGURES
						 "Name,Vendor_Name,Product_Name,Model_Name");
	write_agent(export, GT_ROCPROFV3_HOST_AGENT, gt_catalog_name(catalog, "Host"));
	for (size_t i = 0; i < catalog->tracks.count; i++)
		if (catalog->tracks.items[i].kind == GT_TRACK_DEVICE &&
		    catalog->tracks.items[i].process + 1 == view->source.only_process)
			write_agent(export, catalog->tracks.items[i].id + 1,
				    catalog->tracks.items[i].name);
	return gt_output_drain(export->output, err);
}
