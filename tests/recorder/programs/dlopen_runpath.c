void use_plugin(void);

int main(void) {
    use_plugin();
}
