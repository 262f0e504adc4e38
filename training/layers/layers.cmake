target_sources(spool_training PRIVATE schedules.cpp layers/attention.cpp layers/basic.cpp layers/initializers.cpp
               layers/losses.cpp layers/module.cpp layers/recurrent.cpp)
