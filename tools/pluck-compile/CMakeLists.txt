add_pluck_tool(pluck-compile pluck-compile.cpp LINK_LIBS PluckRunner)
