add_pluck_tool(pluck-run pluck-run.cpp LINK_LIBS PluckRunner)
add_dependencies(pluck-run PluckSimulator)
