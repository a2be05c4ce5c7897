package lidgate_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/lidgate/lidgate"
)

// support opens a session under testdata/support.yaml, and returns the way to close its gate.
func support() (*lidgate.Session, func() error) {
	ctx := context.Background()
	gate, err := lidgate.Open(ctx, lidgate.Options{Policy: "testdata/support.yaml"})
	if err != nil {
		log.Fatal(err)
	}
	session, err := gate.Session(ctx, lidgate.Identity{Agent: "helper", Role: "support"})
	if err != nil {
		log.Fatal(err)
	}
	return session, gate.Close
}

type Query struct {
	ID int64 `json:"id"`
}

func ExampleGuard() {
	session, closeGate := support()
	defer closeGate()

	lookUp := func(_ context.Context, q Query) (map[string]any, error) {
		return map[string]any{"id": q.ID, "status": "sent", "phone": "+1 415 555 0132"}, nil
	}
	getOrder := lidgate.Guard("get_order", lookUp)
	getCustomer := lidgate.Guard("get_customer", lookUp)

	fmt.Println(getOrder(context.Background(), session, Query{ID: 7}).Text)
	refused := getCustomer(context.Background(), session, Query{ID: 7})
	fmt.Println(refused.IsError, refused.Verdict.Reason)
	// Output:
	// {"id":7,"status":"sent"}
	// true customer details are for the care line only
}

func ExampleSession_Submit() {
	session, closeGate := support()
	defer closeGate()
	ctx := context.Background()

	refund := lidgate.Guard("refund", func(context.Context, Query) (string, error) { return "refunded", nil })
	refused := refund(ctx, session, Query{ID: 7}).Verdict
	fmt.Println(refused.Verdict, refused.Unlock[0].Submit)

	fmt.Println(session.Submit(ctx, refused.ID, map[string]string{"parcel": "P-1"}).Verdict)
	fmt.Println(refund(ctx, session, Query{ID: 7}).Text)
	// Output:
	// deny [parcel]
	// allow
	// refunded
}

func ExampleSession_Mask() {
	session, closeGate := support()
	defer closeGate()

	fmt.Println(session.Mask(context.Background(), "I wrote to kim@example.com."))
	// Output: I wrote to k***@example.com. <nil>
}

func ExampleHandler() {
	session, closeGate := support()
	defer closeGate()

	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "done") })
	always := func(*http.Request) (*lidgate.Session, error) { return session, nil }
	guarded, err := lidgate.Handler("https://billing.example.com", always, api)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, method := range []string{"GET", "DELETE"} {
		w := httptest.NewRecorder()
		guarded.ServeHTTP(w, httptest.NewRequest(method, "/invoices/7", nil))
		fmt.Println(method, w.Code)
	}
	// Output:
	// GET 200
	// DELETE 403
}
