# Native commands read HRR's archives and variables, and the stand-ins use the commands' messages.
gputape_layer(compat gt_cli gt_replay_backends)
