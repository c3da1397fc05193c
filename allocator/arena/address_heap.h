// A set of nodes that yields the one with the lowest address: an intrusive pairing heap.
//
// The arena only ever asks for the lowest run of a kind, so it needs no search tree. Inserting takes
// constant time, and a node that leaves before it has been lowest is usually unlinked in constant time
// too. `./dev bench run-order` measures it against a red-black tree.
#pragma once

namespace heapscape::allocator {

// Node has the members `start`, and `child`, `next` and `previous` for the heap's use. A first child's
// `previous` is its parent. No child starts below its parent.
template <typename Node>
class AddressHeap {
public:
    Node* lowest() const { return root_; }

    void insert(Node* node) {
        node->child = nullptr;
        setRoot(root_ == nullptr ? node : meld(root_, node));
    }

    void remove(Node* node) {
        Node* heir = meldSiblings(node->child);
        if (node == root_) return setRoot(heir);
        // The heir starts above the node, so it can take the node's place.
        Node* follower = node->next;
        if (heir != nullptr) {
            heir->next = follower;
            if (follower != nullptr) follower->previous = heir;
            follower = heir;
        }
        (node->previous->child == node ? node->previous->child : node->previous->next) = follower;
        if (follower != nullptr) follower->previous = node->previous;
    }

    template <typename Visit>
    void forEach(Visit visit) const {
        for (Node* node = root_; node != nullptr;) {
            visit(*node);
            node = node->child != nullptr ? node->child : nextAfterSubtree(node);
        }
    }

private:
    void setRoot(Node* node) {
        root_ = node;
        if (node != nullptr) node->next = node->previous = nullptr;
    }

    // Leaves the winner's `next` and `previous` for the caller to set.
    static Node* meld(Node* a, Node* b) {
        Node* parent = a->start < b->start ? a : b;
        Node* child = parent == a ? b : a;
        child->previous = parent;
        child->next = parent->child;
        if (child->next != nullptr) child->next->previous = child;
        parent->child = child;
        return parent;
    }

    // In pairs from the left, then into one from the right.
    static Node* meldSiblings(Node* node) {
        Node* pairs = nullptr;
        while (node != nullptr) {
            Node* partner = node->next;
            Node* rest = partner != nullptr ? partner->next : nullptr;
            Node* pair = partner != nullptr ? meld(node, partner) : node;
            pair->next = pairs;
            pairs = pair;
            node = rest;
        }
        Node* all = nullptr;
        while (pairs != nullptr) {
            Node* rest = pairs->next;
            all = all == nullptr ? pairs : meld(all, pairs);
            pairs = rest;
        }
        return all;
    }

    static Node* nextAfterSubtree(Node* node) {
        while (node->next == nullptr && node->previous != nullptr) {
            while (node->previous->child != node) node = node->previous;
            node = node->previous;
        }
        return node->next;
    }

    Node* root_ = nullptr;
};

}  // namespace heapscape::allocator
