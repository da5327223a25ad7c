package apiserver

import "net/http"

// Handle serves one more path, behind the server's authentication and authorization.
func (s *Server) Handle(path string, handler http.Handler) { s.paths.UnlistedHandle(path, handler) }
