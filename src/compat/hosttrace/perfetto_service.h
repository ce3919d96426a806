/* A producer for Perfetto's system service, `traced`. */
#ifndef GT_COMPAT_HOSTTRACE_PERFETTO_SERVICE_H
#define GT_COMPAT_HOSTTRACE_PERFETTO_SERVICE_H

#include "base/names.h"

struct gt_perfetto_service;

/* Joins a session that is recording the data source "track_event". */
struct gt_perfetto_service *gt_perfetto_service_join(struct gt_error *err);
/* The same over a socket that is connected already, which it takes. `name` must outlive it. */
struct gt_perfetto_service *gt_perfetto_service_join_over(int socket, const char *name,
							  struct gt_error *err);
/* Adds a TracePacket, which has none of the fields that only the service may set. */
int gt_perfetto_service_write(struct gt_perfetto_service *service, struct gt_text packet,
			      struct gt_error *err);
/* Returns when the service has every packet. */
int gt_perfetto_service_flush(struct gt_perfetto_service *service, struct gt_error *err);
/* Accepts NULL. */
void gt_perfetto_service_leave(struct gt_perfetto_service *service);

#endif
