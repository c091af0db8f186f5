package serve

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"go.uber.org/zap"
)

//go:embed page
var page embed.FS

// The page can load its own two files and call its own server, and nothing else. No other page can frame it.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

type route struct {
	label   string // in metrics
	methods string
	private bool // it needs the token
	handle  http.HandlerFunc
}

func (s *Server) routes() http.Handler {
	const read = "GET, HEAD"
	table := map[string]route{
		"/recommend": {"recommend", "POST", true, s.recommend},
		"/metrics":   {"metrics", read, true, s.metrics.handler().ServeHTTP},
		"/ab":        {"ab", read, true, s.abReport},
		"/healthz":   {"healthz", read, false, s.health},
		"/":          {"page", read, false, file("index.html", "text/html")},
		"/page.js":   {"page", read, false, file("page.js", "text/javascript")},
		"/page.css":  {"page", read, false, file("page.css", "text/css")},
	}
	guard := newGuard(s.options)
	return http.HandlerFunc(func(plain http.ResponseWriter, r *http.Request) {
		w := &recorder{ResponseWriter: plain, status: http.StatusOK}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		route, known := table[r.URL.Path]
		defer func() {
			if p := recover(); p != nil {
				s.log.Error("a handler panicked", zap.Any("panic", p), zap.StackSkip("stack", 1))
				refuse(w, refusef(http.StatusInternalServerError, "internal error in gogpu: %v", p))
			}
			s.metrics.count(route.label, w.status)
		}()
		if err := guard.check(r, route.private); err != nil {
			refuse(w, err)
		} else if !known {
			refuse(w, refusef(http.StatusNotFound, "there is no %.80q: try POST /recommend", r.URL.Path))
		} else if !strings.Contains(", "+route.methods+",", ", "+r.Method+",") {
			w.Header().Set("Allow", route.methods)
			refuse(w, refusef(http.StatusMethodNotAllowed, "%s takes %s, got %.20s", r.URL.Path, route.methods, r.Method))
		} else {
			route.handle(w, r)
		}
	})
}

func file(name, kind string) http.HandlerFunc {
	data, _ := page.ReadFile("page/" + name) // it is embedded
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		send(w, http.StatusOK, kind+"; charset=utf-8", data)
	}
}

func (s *Server) abReport(w http.ResponseWriter, _ *http.Request) {
	if report := s.Report(); report != nil {
		sendValue(w, http.StatusOK, report)
	} else {
		refuse(w, refusef(http.StatusNotFound, "this server runs no A/B test"))
	}
}

type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

const jsonType = "application/json"

func send(w http.ResponseWriter, status int, kind string, body []byte) {
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell
}

func sendValue(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encoding an answer: %v", err))
	}
	send(w, status, jsonType, append(body, '\n'))
}
