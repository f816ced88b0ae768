package workers

import (
	"context"
	"net/url"
	"strings"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// resourceHeader is where Temporal's client repeats a call's workflow id or task queue, for proxies to route by.
const resourceHeader = "temporal-resource-id"

// escapeResourceID lets hubs and subscribers have names in any script. gRPC refuses a call with a header that is not ASCII.
func escapeResourceID(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	headers, _ := metadata.FromOutgoingContext(ctx)
	for i, id := range headers[resourceHeader] {
		if strings.ContainsFunc(id, func(r rune) bool { return r > unicode.MaxASCII }) {
			headers[resourceHeader][i] = url.PathEscape(id)
			ctx = metadata.NewOutgoingContext(ctx, headers)
		}
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
