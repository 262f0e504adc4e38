# Makes the comment that opens a header into Doxygen's description of that file.
1s|^//|/// @file\n///|
2,/^#/s|^//|///|
# Doxygen cannot place a specialisation of another library's template.
/^template <[^>]*>$/{N;/\nstruct \(fmt\|std\)::/s/.*/\n/;}
