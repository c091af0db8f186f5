package compile

// Headers gives the path and hash of each of the user's headers that r includes. complete is false
// when there may be more, as when macros build the name of one.
func (r *Request) Headers() (prints []string, complete bool) { return includedFiles(r) }
