muster_test(transfer_test SOURCES transfer_test.cpp LINK muster_transfer)
