target_link_libraries(test_ipopt PRIVATE spool::ipopt)
