# Sends TOOL a message, and checks its reply and that it then answers another.
function(expect message pattern)
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo "${message}\n{\"id\": 9, \"kind\": \"end\"}" COMMAND ${TOOL}
                  OUTPUT_VARIABLE replies COMMAND_ERROR_IS_FATAL ANY)
  if(NOT replies MATCHES "^[^\n]*${pattern}[^\n]*\n{\"id\":9}\n$")
    message(SEND_ERROR "${message}\ngave\n${replies}which does not match ${pattern}")
  endif()
endfunction()

function(expect_of module function input pattern)
  expect("{\"id\": 1, \"kind\": \"evaluate\", \"module\": \"${module}\", \"function\": \"${function}\", \"input\": ${input}}"
         "${pattern}")
endfunction()

expect([[{"id": 0, "kind": "start"}]] [["id":0,"tool":"spool"]])
expect([[{"id": 1, "kind": "define", "module": "hello"}]] [["id":1,"success":true]])
expect([[{"id": 1, "kind": "define", "module": "ht"}]] [[unknown module 'ht'","id":1,"success":false]])
expect([[{"id": 1, "kind"]] [[parse error.*"id":null,"success":false]])
expect([[{"id": 1}]] [['kind' not found","id":1,"success":false]])

expect_of(hello double 3 [["output":6.0,"success":true]])
expect_of(hello cube 3 "unknown function 'cube'")
expect_of(lse gradient [[{"x": [1, 1], "min_runs": 2}]] [[0.5,0.5.*"compile".*"evaluate".*"evaluate"]])
expect_of(lse gradient "{}" "'x' must be an array of rank 1")
expect_of(llsq primal [[{"x": [1], "n": 2.5}]] "'n' must be a whole number")
expect_of(kmeans cost [=[{"points": [[1, 2], [3]], "centroids": [[1, 2]]}]=] "rows differ in length")
expect_of(kmeans cost [=[{"points": [[1, 2]], "centroids": [[1]]}]=] "cannot multiply")

expect_of(hello square 3 [["output":9.0,]])
expect_of(det gradient [[{"A": [1, 2, 3, 4], "ell": 2}]] [["output":.4.0,-3.0,-2.0,1.0.,]])
expect_of(det primal [[{"A": [1, 2, 3], "ell": 2}]] "'A' must have ell")

# With no rotation or distortion, the image of (1, 2, 1) is (1, 2), and turning about the third axis moves it by (-2, 1).
set(scene [=[{"n": 1, "m": 1, "p": 1, "cam": [0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], "x": [1, 2, 1], "w": 1, "feat": [0, 0]}]=])
expect_of(ba objective "${scene}" [["elements":.1.0,2.0.,"repeated":1]])
expect_of(ba jacobian "${scene}" [["rows":.0,15,30,31,0,.*"vals":.-2.0,2.0,-2.0,.*,-5.0,2.0,1.0,.*,-2.0.}]])
expect_of(ba jacobian [[{"n": 0, "m": 1, "p": 1}]] "must be at least 1")

# GradBench's expected values, to twelve digits.
string(REPEAT [[.8\.24632482614[0-9]*e-06]] 4 saddle_point)
foreach(nesting ff fr rf rr)
  expect_of(particle ${nesting} [[{"w": 0}]] [["output":0\.207191874648]])
  expect_of(saddle ${nesting} [[{"start": [1, 1]}]] "\"output\":${saddle_point}")
endforeach()
expect_of(particle ff [[{"w": 30}]] "does not reach the axis")
expect_of(saddle ff [[{"start": [1]}]] "'start' must have 2 elements")
