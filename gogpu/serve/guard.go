package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard decides who may ask.
//
// Any page in a browser on this machine can reach loopback. It could post a form to the server, or point its own
// domain at 127.0.0.1 and then read the answers too. A token stops both. Without one, the first shows in the browser's
// Origin and Sec-Fetch-Site headers, and the second in Host.
type guard struct {
	digest    *[sha256.Size]byte // of the token, so that a comparison hides its length too
	anonymous bool
	origins   http.CrossOriginProtection
}

func newGuard(o Options) *guard {
	g := &guard{anonymous: o.Anonymous}
	if o.Token != "" {
		g.digest = new(sha256.Sum256([]byte(o.Token)))
	}
	return g
}

func (g *guard) check(r *http.Request, private bool) error {
	switch {
	case g.digest != nil && private:
		return g.checkToken(r)
	case g.digest != nil:
		return nil
	case !g.anonymous && !namesLoopback(r.Host):
		return refusef(http.StatusForbidden, "a server without a token answers only to localhost, got the host %.80q", r.Host)
	case g.origins.Check(r) != nil:
		return refusef(http.StatusForbidden, "a page from another origin may not use this server")
	}
	return nil
}

func (g *guard) checkToken(r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refusef(http.StatusUnauthorized, "this server needs a token, in the header Authorization: Bearer TOKEN")
	}
	if got := sha256.Sum256([]byte(strings.TrimSpace(token))); subtle.ConstantTimeCompare(got[:], g.digest[:]) != 1 {
		return refusef(http.StatusUnauthorized, "the token is wrong")
	}
	return nil
}

// namesLoopback allows any port, since a tunnel may change it. No browser leaves the host out.
func namesLoopback(host string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	if address, err := netip.ParseAddr(name); err == nil {
		return address.IsLoopback()
	}
	return name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost")
}
